# UNIT between the two drawn people, at a size for a processor.
#   dfkeras fit configs/unit.yaml data.a=day data.b=night output=runs/mine
model:
  type: unit
  resolution: 64
  width: 16
  judge_width: 16
  blocks: 2
  judge_layers: 4
data:
  a: drawn:copper
  b: drawn:slate
train:
  steps: 1500
  batch_size: 2
optimizer:
  learning_rate: 5e-4
output: ../runs/unit
