# XSeg learns which pixels are face, from polygons drawn on aligned faces or from mask files.
#   dfkeras fit configs/xseg.yaml data.images=faces/labelled output=runs/mine
#   dfkeras fit configs/xseg.yaml data.images=pictures data.masks=masks output=runs/mine
model:
  type: xseg
  face_type: wf
data:
  images: [drawn:copper, drawn:slate]
train:
  steps: 10000
output: ../runs/xseg
