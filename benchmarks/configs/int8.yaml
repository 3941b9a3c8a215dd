# What `fast` and its int8 tower cost in quality, beside `classic` in float32.
datasets:
  coco-421: {path: $DATA/coco-421.json, images: $DATA/coco-421}
columns: [bleu_4, meteor, cider, disfluent]
rows:
  - {name: classic, captioner: meacap-plus}
  - {name: fast, captioner: meacap-plus, settings: {quality: fast, encoder.precision: quick}}
