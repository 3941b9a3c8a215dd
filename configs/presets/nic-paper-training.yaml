# For `cutline train nic`: Show and Tell's recipe. The paper states no rate, batch size, dropout or
# number of epochs; those below are ours. Caption with the preset nic-paper.
encoder:
  name: microsoft/resnet-50
min_count: 5
network:
  width: 512
  cell: paper
  tied: false
  dropout: 0.3
  image_dropout: 0.0
fit:
  optimizer: sgd
  learning_rate: 1.0
  schedule: constant
  weight_decay: 0.0
  batch_size: 64
  epochs: 20
  validations: 20
