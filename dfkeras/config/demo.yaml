# Two faces drawn by code: nothing to download, and about three minutes on two cores.
#   dfkeras fit demo.yaml              then look in runs/demo/previews
#   dfkeras evaluate runs/demo         compares the swap with the true one
model:
  type: saehd
  architecture: df-ud
  resolution: 64
  face_type: f
  ae_dims: 64
  e_dims: 12
  d_dims: 12
  d_mask_dims: 4
  masked_training: false
  eyes_mouth_prio: true
  random_warp: false  # warps pay off over hours; without them a picture sharpens in minutes
  random_scale: 0.05
  random_dst_flip: false
data:
  src: drawn:copper
  dst: drawn:slate
  augment:  # an encoder that cannot trust colour reads both people in the same way
    - RandomGamma: {gamma_limit: [50, 200], p: 1}
    - ColorJitter: {brightness: 0.3, contrast: 0.3, saturation: 0.8, hue: 0.1, p: 1}
train:
  steps: 1600
  batch_size: 4
  preview_every: 200
optimizer:
  learning_rate: 1e-3
  schedule: linear
output: runs/demo
