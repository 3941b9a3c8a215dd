# How quality grows with the memory.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test, vectors: $DATA/vectors/flickr8k-images.parquet}
  flickr8k-train: {path: $DATA/flickr8k, split: train, vectors: $DATA/vectors/flickr8k-images.parquet}
memories:
  flickr8k: {sources: flickr8k-train, vectors: $DATA/vectors/flickr8k-train-captions.parquet}
settings: {memory: flickr8k}
columns: [bleu_4, cider]
scoring: {metrics: [bleu]}
rows:
  - captioner: retrieval
    grid: &sizes {retrieval.memory_size: [300, 1000, 3000, 10000, 30000]}
  - {captioner: consensus, grid: *sizes}
