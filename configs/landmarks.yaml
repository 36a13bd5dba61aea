# Finds points that follow the face, without labels.
#   dfkeras fit configs/landmarks.yaml 'data.faces=[anna.mp4, ben.mp4]' output=runs/mine
model:
  type: landmarks
  resolution: 64
  width: 8
  points: 12
data:
  faces: [drawn:copper, drawn:slate]
  hold_out: 0.1
train:
  steps: 1500
  batch_size: 8
output: ../runs/landmarks
