# Finds a picture from another and a sentence, such as "turn left and smile".
#   dfkeras fit configs/retrieval.yaml data.triples=triples.csv output=runs/mine
model:
  type: retrieval
  resolution: 48
  width: 16
  word_dims: 32
  text_dims: 64
  dims: 64
  # pretrained_backbone: timm/resnet18.a1_in1k   # needs the hub extra
data:
  triples: drawn:both
train:
  steps: 1000
optimizer:
  learning_rate: 1e-3
  schedule_steps: 500
output: ../runs/retrieval
