# Classifies feature maps: here patches of drawn faces, by whether the mouth is open.
#   dfkeras fit configs/attention_classifier.yaml data.features=maps.npz output=runs/mine
model:
  type: attention_classifier
data:
  features: drawn:copper
  hold_out: 0.2
train:
  steps: 1500
output: ../runs/attention_classifier
