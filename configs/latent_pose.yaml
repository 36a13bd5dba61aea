# Turns a face by a chosen yaw. With no model.base it first trains a small df model itself.
#   dfkeras fit configs/latent_pose.yaml model.base=runs/shot data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: latent_pose
  resolution: 64
  ae_dims: 64
  e_dims: 12
  d_dims: 12
  d_mask_dims: 4
  random_warp: false
  masked_training: false
  base_steps: 800
  turner_dims: 128
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 2000
  batch_size: 4
output: ../runs/latent_pose
