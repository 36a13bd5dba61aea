# DCGAN, drawing new faces like one of the drawn people.
#   dfkeras fit configs/dcgan.yaml data.images=digits.npz model.resolution=28 model.channels=1 output=runs/mine
model:
  type: dcgan
  resolution: 32
  width: 32
  judge_width: 32
  soft_labels: true
data:
  images: drawn:copper
train:
  steps: 2000
  batch_size: 32
output: ../runs/dcgan
