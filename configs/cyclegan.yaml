# CycleGAN between the two drawn people, at a size for a processor.
#   dfkeras fit configs/cyclegan.yaml data.folder=horse2zebra output=runs/mine
model:
  type: cyclegan
  resolution: 64
  width: 16
  judge_width: 16
  blocks: 3
  judge_layers: 2
data:
  a: drawn:copper
  b: drawn:slate
train:
  steps: 1500
  batch_size: 2
optimizer:
  learning_rate: 5e-4
  schedule: linear
  schedule_start: 750
output: ../runs/cyclegan
