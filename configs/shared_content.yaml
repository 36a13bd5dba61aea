# Translation through a shared content code, at a size for a processor.
#   dfkeras fit configs/shared_content.yaml data.a=day data.b=night output=runs/mine
model:
  type: shared_content
  resolution: 64
  width: 16
  judge_width: 16
  blocks: 2
  judge_layers: 3
  judge_scales: 2
  cycle_weight: 10  # off by default; it helps a small model keep the content
data:
  a: drawn:copper
  b: drawn:slate
train:
  steps: 1500
  batch_size: 2
optimizer:
  learning_rate: 5e-4
output: ../runs/shared_content
