# A swap that grows from 4 pixels, doubling every stage_steps.
#   dfkeras fit configs/progressive.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: progressive
  resolution: 64
  e_dims: 8
  ae_dims: 64
  stage_steps: 250
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 1500
  batch_size: 4
  preview_every: 125
output: ../runs/progressive
