# For `cutline caption`: Show and Tell's decoding. Train with the preset nic-paper-training.
captioner: nic
nic:
  beams: 20
  length_penalty: 0.0
  guards: false
