# GDWCT between the two drawn people, at a size for a processor.
#   dfkeras fit configs/gdwct.yaml data.a=photos data.b=paintings output=runs/mine
model:
  type: gdwct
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
output: ../runs/gdwct
