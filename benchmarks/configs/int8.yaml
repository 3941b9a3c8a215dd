# What int8 costs in quality. No vectors are named, so that each precision embeds the photos itself.
datasets:
  flickr8k-test: {path: $DATA/flickr8k, split: test}
  coco-48: {path: $DATA/photos/captions.json}
columns: [bleu_4, meteor, cider, disfluent]
rows:
  - captioner: meacap-plus
    grid: {encoder.precision: [float32, int8]}
