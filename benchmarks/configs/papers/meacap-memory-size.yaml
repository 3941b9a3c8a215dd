# MeaCap's sweep of the memory's size.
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
  - captioner: retrieval
    grid: &sizes {retrieval.memory_size: [3000, 30000, 300000, 3000000]}
  - {captioner: meacap-tf, grid: *sizes}
