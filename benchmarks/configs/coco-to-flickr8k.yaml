# Transfer: COCO's captions as the only memory and training text, tested on Flickr8k's photos.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test, vectors: $DATA/vectors/flickr8k-images.parquet}
memories:
  coco: {sources: $DATA/vectors/coco-captions-40k.parquet}
trainings:
  cbart:
    coco: {sources: coco}
  invlm:
    coco: {sources: coco}
settings: {memory: coco}
columns: [bleu_4, meteor, cider, disfluent]
published: [cross-domain, invlm]
rows:
  - {captioner: retrieval}
  - {captioner: consensus}
  - {captioner: meacap-tot, model: coco}
  - {captioner: meacap-invlm, model: coco}
  - {captioner: meacap-plus, model: coco}
