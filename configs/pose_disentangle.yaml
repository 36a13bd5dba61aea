# Gives one face another's pose.
#   dfkeras fit configs/pose_disentangle.yaml 'data.faces=[anna, ben]' output=runs/mine
model:
  type: pose_disentangle
  resolution: 48
  width: 8
  pose_dims: 32
  rest_dims: 8
  confusion_weight: 0.5
data:
  faces: [drawn:copper, drawn:slate]
  hold_out: 0.1
train:
  steps: 2000
  batch_size: 16
output: ../runs/pose_disentangle
