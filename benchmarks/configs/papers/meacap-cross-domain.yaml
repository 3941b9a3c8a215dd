# MeaCap's cross-domain table: each data set's training captions, tested on the other's photos.
datasets:
  coco-train: {path: $DATA/coco, split: train}
  coco-test: {path: $DATA/coco, split: test}
  flickr30k-train: {path: $DATA/flickr30k, split: train}
  flickr30k-test: {path: $DATA/flickr30k, split: test}
memories:
  coco-clip: {sources: coco-train}
  flickr30k-clip: {sources: flickr30k-train}
trainings:
  cbart:
    coco-clip: {sources: coco-clip, start: facebook/bart-large, config: cbart-paper-training}
    flickr30k-clip: {sources: flickr30k-clip, start: facebook/bart-large, config: cbart-paper-training}
config: paper
columns: [bleu_4, meteor, cider, spice]
published: cross-domain
rows:
  - {name: retrieval, captioner: retrieval, memory: coco-clip, datasets: flickr30k-test}
  - {name: meacap-tf, captioner: meacap-tf, memory: coco-clip, datasets: flickr30k-test}
  - {name: meacap-tot, captioner: meacap-tot, memory: coco-clip, model: coco-clip, datasets: flickr30k-test}
  - {name: retrieval, captioner: retrieval, memory: flickr30k-clip, datasets: coco-test}
  - {name: meacap-tf, captioner: meacap-tf, memory: flickr30k-clip, datasets: coco-test}
  - {name: meacap-tot, captioner: meacap-tot, memory: flickr30k-clip, model: flickr30k-clip, datasets: coco-test}
