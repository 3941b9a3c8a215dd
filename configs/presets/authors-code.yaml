# MeaCap as its authors' code runs it, which differs from the paper. It needs a memory built with
# this same preset, and a CBART or ViECap checkpoint as --model.
encoder:
  name: openai/clip-vit-base-patch32
concepts:
  parser: lizhuang144/flan-t5-base-VG-factual-sg
  retrieved: 5
  temperature: null
  similarity: 0.55
  clustering: head
  frequency: nodes
  min_count: 3
  representative: frequent
  order: position
  attributes: true
  limit: 4
fusion:
  mode: exact
  candidates: 200
  fluency: 0.1
  image: 0.8
  memory: 0.2
  memory_term: centroid
cbart:
  rounds: 10
  max_tokens: 20
  min_tokens: 8
  repetition_penalty: 2.0
  guards: false
tf:
  prefix: The image depicts that
invlm:
  beams: 5
  max_tokens: 64
