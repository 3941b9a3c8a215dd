# MeaCap's sweep of the number of retrieved sentences.
datasets:
  coco-test: {path: $DATA/coco, split: test}
memories:
  cc3m-clip: {sources: $DATA/cc3m/Train_GCC-training.tsv, column: "1"}
trainings:
  cbart:
    cc3m-clip: {sources: cc3m-clip, start: facebook/bart-large, config: cbart-paper-training}
config: paper
settings: {memory: cc3m-clip, concepts.similarity: 0.55}  # The paper's threshold for CC3M.
columns: [bleu_4, meteor, cider, spice]
rows:
  - captioner: meacap-tf
    grid: &counts {concepts.retrieved: [1, 3, 5, 7, 9]}
  - {captioner: meacap-tot, model: cc3m-clip, grid: *counts}
