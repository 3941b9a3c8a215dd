# MeaCap's ablation: retrieve-then-filter, the image-text term and the text-text term.
# `own` rows use a CBART trained on the memory's text, and `starter` rows the bundled one.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test, vectors: $DATA/vectors/flickr8k-images.parquet}
  flickr8k-train: {path: $DATA/flickr8k, split: train, vectors: $DATA/vectors/flickr8k-images.parquet}
memories:
  flickr8k: {sources: flickr8k-train, vectors: $DATA/vectors/flickr8k-train-captions.parquet}
trainings:
  cbart:
    flickr8k: {sources: flickr8k}
settings: {memory: flickr8k}
columns: [bleu_4, cider, disfluent]
scoring: {metrics: [bleu_4, cider, disfluent]}
published: ablation
rows:
  - {name: own concepts, captioner: meacap-tot, model: flickr8k, settings: {fusion: {image: 0, memory: 0}}}
  - {name: own image, captioner: meacap-tot, model: flickr8k, settings: {concepts.enabled: false, fusion.memory: 0}}
  - {name: own both, captioner: meacap-tot, model: flickr8k, settings: {fusion.memory: 0}}
  - {name: own all, captioner: meacap-tot, model: flickr8k}
  - {name: own exact both, captioner: meacap-tot, model: flickr8k, settings: {fusion: {mode: exact, candidates: 16, memory: 0}}}
  - {name: own exact all, captioner: meacap-tot, model: flickr8k, settings: {fusion: {mode: exact, candidates: 16}}}
  - {name: starter concepts, captioner: meacap-tot, photos: 200, settings: {fusion: {image: 0, memory: 0}}}
  - {name: starter image, captioner: meacap-tot, photos: 200, settings: {concepts.enabled: false, fusion.memory: 0}}
  - {name: starter both, captioner: meacap-tot, photos: 200, settings: {fusion.memory: 0}}
  - {name: starter all, captioner: meacap-tot, photos: 200}
