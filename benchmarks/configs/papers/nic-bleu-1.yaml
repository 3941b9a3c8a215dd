# Show and Tell's BLEU-1 on four data sets. Pascal has no training split, so COCO's model serves.
# Pascal and SBU are folders with a captions.csv; SBU's has a `split` column.
datasets:
  flickr8k-train: {path: $DATA/flickr8k, split: train}
  flickr8k-test: {path: $DATA/flickr8k, split: test}
  flickr30k-train: {path: $DATA/flickr30k, split: train}
  flickr30k-test: {path: $DATA/flickr30k, split: test}
  sbu-train: {path: $DATA/sbu, split: train}
  sbu-test: {path: $DATA/sbu, split: test}
  coco-train: {path: $DATA/coco, split: train}
  pascal: {path: $DATA/pascal, split: all}
trainings:
  nic:
    flickr8k-paper: {sources: flickr8k-train, config: nic-paper-training}
    flickr30k-paper: {sources: flickr30k-train, config: nic-paper-training}
    sbu-paper: {sources: sbu-train, config: nic-paper-training}
    coco-paper: {sources: coco-train, config: nic-paper-training}
config: nic-paper
columns: [bleu_1]
published: nic-bleu-1
rows:
  - {captioner: nic, model: coco-paper, datasets: pascal}
  - {captioner: nic, model: flickr30k-paper, datasets: flickr30k-test}
  - {captioner: nic, model: flickr8k-paper, datasets: flickr8k-test}
  - {captioner: nic, model: sbu-paper, datasets: sbu-test}
  - {baseline: human, datasets: [pascal, flickr30k-test, flickr8k-test]}
