# TernausNet, for the same job and data as xseg.
#   dfkeras fit configs/fanseg.yaml data.images=faces/labelled output=runs/mine
model:
  type: fanseg
  # pretrained_encoder: timm/vgg16.tv_in1k   # an ImageNet start; needs the hub extra
data:
  images: [drawn:copper, drawn:slate]
train:
  steps: 10000
output: ../runs/fanseg
