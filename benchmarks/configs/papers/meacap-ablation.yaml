# MeaCap's ablation, in the zero-shot setting.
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
published: ablation
rows:
  - {name: tf concepts only, captioner: meacap-tf, settings: {fusion: {image: 0, memory: 0}}}
  - {name: tf image term only, captioner: meacap-tf, settings: {concepts.enabled: false, fusion.memory: 0}}
  - {name: tf concepts and image term, captioner: meacap-tf, settings: {fusion.memory: 0}}
  - {name: tf all, captioner: meacap-tf}
  - {name: tot concepts only, captioner: meacap-tot, model: cc3m-clip, settings: {fusion: {image: 0, memory: 0}}}
  - {name: tot image term only, captioner: meacap-tot, model: cc3m-clip, settings: {concepts.enabled: false, fusion.memory: 0}}
  - {name: tot concepts and image term, captioner: meacap-tot, model: cc3m-clip, settings: {fusion.memory: 0}}
  - {name: tot all, captioner: meacap-tot, model: cc3m-clip}
