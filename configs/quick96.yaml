# A 96-pixel model with nothing to choose, for a first try of some footage.
#   dfkeras fit configs/quick96.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: quick96
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 20000
output: ../runs/quick96
