# Show and Tell on COCO, with its baselines. The paper tested on 4,000 validation photos.
datasets:
  coco-train: {path: $DATA/coco, split: train}
  coco-val: {path: $DATA/coco, split: val}
trainings:
  nic:
    coco-paper: {sources: coco-train, config: nic-paper-training}
config: nic-paper
columns: [bleu_4, meteor, cider]
published: nic-coco
rows:
  - {captioner: nic, model: coco-paper, photos: 4000}
  - {baseline: random, train: coco-train, photos: 4000}
  - baseline: nearest
    train: coco-train
    photos: 4000
    settings: {encoder.name: microsoft/resnet-50}
  - {baseline: human, photos: 4000}
