# MeaCap's zero-shot table: CC3M's text, tested on COCO and on NoCaps.
datasets:
  coco-test: {path: $DATA/coco, split: test}
  nocaps: {path: $DATA/nocaps, split: val}
memories:
  cc3m-clip: {sources: $DATA/cc3m/Train_GCC-training.tsv, column: "1"}
trainings:
  cbart:
    cc3m-clip: {sources: cc3m-clip, start: facebook/bart-large, config: cbart-paper-training}
config: paper
settings: {memory: cc3m-clip, concepts.similarity: 0.55}  # The paper's threshold for CC3M.
columns: [bleu_4, meteor, cider, spice, clip_s, refclip_s, blip2_s]
published: zero-shot
rows:
  - {name: retrieval, captioner: retrieval}
  - {name: meacap-tf, captioner: meacap-tf}
  - {name: meacap-tot, captioner: meacap-tot, model: cc3m-clip}
