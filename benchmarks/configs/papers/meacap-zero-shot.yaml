# MeaCap's zero-shot table: CC3M's text, tested on COCO and on NoCaps.
datasets:
  coco-test: {path: $DATA/coco, split: test}
  nocaps: {path: $DATA/nocaps, split: val}
memories:
  cc3m-clip: {sources: $DATA/cc3m/Train_GCC-training.tsv, column: "1"}
trainings:
  cbart:
    cc3m-clip: {sources: cc3m-clip, start: facebook/bart-large, settings: {examples: paper}}
config: paper
columns: [bleu_4, meteor, cider, spice, clip_s, refclip_s, blip2_s]
published: zero-shot
rows:
  - {name: retrieval, captioner: retrieval, memory: cc3m-clip}
  - {name: meacap-tf, captioner: meacap-tf, memory: cc3m-clip}
  - {name: meacap-tot, captioner: meacap-tot, memory: cc3m-clip, model: cc3m-clip}
