# MeaCap's ablation: retrieve-then-filter, the image-text term and the text-text term.
# The weights are the paper's, and the CBART is trained on the memory's text, unless a row differs.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test, vectors: $DATA/vectors/flickr8k-images.parquet}
  flickr8k-train: {path: $DATA/flickr8k, split: train, vectors: $DATA/vectors/flickr8k-images.parquet}
memories:
  flickr8k: {sources: flickr8k-train, vectors: $DATA/vectors/flickr8k-train-captions.parquet}
trainings:
  cbart:
    flickr8k: {sources: flickr8k}
settings: {memory: flickr8k, model: flickr8k, fusion.image: 0.4}
columns: [bleu_4, cider, disfluent]
scoring: {metrics: [bleu_4, cider, disfluent]}
published: ablation
rows:
  - {name: concepts, captioner: meacap-tot, settings: &unfused {fusion: {image: 0, memory: 0}}}
  - {name: image, captioner: meacap-tot, settings: {concepts.enabled: false, fusion.memory: 0}, against: concepts}
  - {name: concepts and image, captioner: meacap-tot, settings: {fusion.memory: 0}, against: concepts}
  - {name: concepts and text, captioner: meacap-tot, settings: {fusion.image: 0}, against: concepts}
  - {name: all, captioner: meacap-tot, against: [concepts, concepts and image, all at 1.6]}
  - {name: all at 1.6, captioner: meacap-tot, settings: {fusion.image: 1.6}, against: concepts}
  - {name: starter concepts, captioner: meacap-tot, model: starter, settings: *unfused}
  - {name: starter all, captioner: meacap-tot, model: starter, against: starter concepts}
  # Exact scores send every candidate through the text tower, so these rows are cut down for a CPU.
  - {name: five concepts, captioner: meacap-tot, photos: 500, settings: {<<: *unfused, encoder.precision: bfloat16}}
  - name: five fast
    captioner: meacap-tot
    photos: 500
    settings: &five {fusion.candidates: 5, encoder.precision: bfloat16}
    against: five concepts
  - name: five exact
    captioner: meacap-tot
    photos: 500
    settings: {<<: *five, fusion.mode: exact}
    against: [five concepts, five fast]
