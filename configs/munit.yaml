# MUNIT between the two drawn people, at a size for a processor.
#   dfkeras fit configs/munit.yaml data.a=edges data.b=shoes output=runs/mine
model:
  type: munit
  resolution: 64
  width: 16
  judge_width: 16
  blocks: 2
  judge_layers: 3
  judge_scales: 2
data:
  a: drawn:copper
  b: drawn:slate
train:
  steps: 1500
  batch_size: 2
optimizer:
  learning_rate: 5e-4
output: ../runs/munit
