# A swap whose decoder gains a second tower, at a size for a processor.
#   dfkeras fit configs/staged.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: staged
  resolution: 64
  ae_dims: 64
  e_dims: 16
  d_dims: 8
  d_mask_dims: 4
  join_at: 800
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 1500
  batch_size: 4
output: ../runs/staged
