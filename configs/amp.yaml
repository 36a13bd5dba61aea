# AMP at DeepFaceLab's default size. Merge with morph=0.65 to keep some of dst.
#   dfkeras fit configs/amp.yaml data.src=actor.mp4 data.dst=shot.mp4 output=runs/mine
model:
  type: amp
  resolution: 224
  morph_factor: 0.5
data:
  src: drawn:copper
  dst: drawn:slate
train:
  steps: 100000
  batch_size: 8
output: ../runs/amp
