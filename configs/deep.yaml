# A swap through convolutions alone, at a size for a processor. Without the sizes it has 128 pixels.
#   dfkeras fit configs/deep.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: deep
  resolution: 32
  e_dims: 16
  d_mask_dims: 2
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 1500
  batch_size: 4
output: ../runs/deep
