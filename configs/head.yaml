# A whole-head swap, at a size for a processor. Without the sizes it has 448 pixels.
#   dfkeras fit configs/head.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: head
  resolution: 64
  ae_dims: 32
  e_dims: 12
  d_dims: 8
  d_mask_dims: 2
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 1500
  batch_size: 4
output: ../runs/head
