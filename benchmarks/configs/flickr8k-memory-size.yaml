# How quality grows with the memory. The model stays the one trained on all the text.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test, vectors: $DATA/vectors/flickr8k-images.parquet}
  flickr8k-train: {path: $DATA/flickr8k, split: train, vectors: $DATA/vectors/flickr8k-images.parquet}
memories:
  flickr8k: {sources: flickr8k-train, vectors: $DATA/vectors/flickr8k-train-captions.parquet}
trainings:
  cbart:
    flickr8k: {sources: flickr8k}
settings: {memory: flickr8k}
columns: [bleu_4, meteor, cider, disfluent]
rows:
  - captioner: retrieval
    grid: &sizes {retrieval.memory_size: [300, 1000, 3000, 10000, 30000]}
  - {captioner: consensus, grid: *sizes}
  - {captioner: meacap-tot, model: flickr8k, grid: *sizes}
