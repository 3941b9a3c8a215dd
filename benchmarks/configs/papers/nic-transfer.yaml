# Show and Tell trained on one data set and tested on the others. The leak check reports the
# Flickr8k test photos that are in Flickr30k's training split.
datasets:
  flickr8k-train: {path: $DATA/flickr8k, split: train}
  flickr8k-test: {path: $DATA/flickr8k, split: test}
  flickr30k-train: {path: $DATA/flickr30k, split: train}
  flickr30k-test: {path: $DATA/flickr30k, split: test}
  coco-train: {path: $DATA/coco, split: train}
  coco-test: {path: $DATA/coco, split: test}
trainings:
  nic:
    flickr8k-paper: {sources: flickr8k-train, config: nic-paper-training}
    flickr30k-paper: {sources: flickr30k-train, config: nic-paper-training}
    coco-paper: {sources: coco-train, config: nic-paper-training}
config: nic-paper
columns: [bleu_1, bleu_4, cider]
rows:
  - {name: from flickr8k, captioner: nic, model: flickr8k-paper}
  - {name: from flickr30k, captioner: nic, model: flickr30k-paper}
  - {name: from coco, captioner: nic, model: coco-paper}
