model:
  type: saehd
  architecture: liae-ud
  resolution: 64
  face_type: wf
  ae_dims: 64
  e_dims: 16
  d_dims: 16
  d_mask_dims: 4
  masked_training: false
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 600
  batch_size: 4
  preview_every: 100
optimizer:
  learning_rate: 1e-3
output: ../runs/demo
