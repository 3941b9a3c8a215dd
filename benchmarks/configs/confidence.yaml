# Captions of the dev photos, for the query "Whether confidence predicts quality" in docs/queries.md.
datasets:
  flickr8k-dev: {path: $DATA/flickr8k, split: dev, vectors: $DATA/vectors/flickr8k-images.parquet}
columns: [cider]
scoring: {metrics: [cider]}
rows:
  - {captioner: meacap-plus}
