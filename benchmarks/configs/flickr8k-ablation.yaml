# MeaCap's ablation: retrieve-then-filter, the image-text term and the text-text term.
# The CBART is the starter's, so nothing has to be trained.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test, vectors: $DATA/vectors/flickr8k-images.parquet}
  flickr8k-train: {path: $DATA/flickr8k, split: train, vectors: $DATA/vectors/flickr8k-images.parquet}
memories:
  flickr8k: {sources: flickr8k-train, vectors: $DATA/vectors/flickr8k-train-captions.parquet}
settings: {memory: flickr8k}
columns: [bleu_4, meteor, cider, disfluent]
published: ablation
rows:
  - {name: tot concepts only, captioner: meacap-tot, photos: 200, settings: {fusion: {image: 0, memory: 0}}}
  - {name: tot image term only, captioner: meacap-tot, photos: 200, settings: {concepts.enabled: false, fusion.memory: 0}}
  - {name: tot concepts and image term, captioner: meacap-tot, photos: 200, settings: {fusion.memory: 0}}
  - {name: tot all, captioner: meacap-tot, photos: 200}
