# SAEHD at DeepFaceLab's default size: 82 million weights, meant for a GPU.
# Two processor cores take about a day over it, and each checkpoint is 1 GB.
#   dfkeras fit configs/saehd.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: saehd
  architecture: liae-ud
  resolution: 128
  face_type: wf
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 100000
  batch_size: 8
stages:
  - at: 70000
    model: {random_warp: false}
    optimizer: {lr_dropout: 0.7}
  - at: 85000
    model: {gan_power: 0.1}
output: ../runs/saehd
