# MeaCap as its paper describes it. It needs a memory built with this same preset, and a CBART or
# ViECap checkpoint as --model. With a CC3M memory the paper sets concepts.similarity to 0.55.
encoder:
  name: openai/clip-vit-base-patch32
concepts:
  parser: lizhuang144/flan-t5-base-VG-factual-sg
  retrieved: 5
  temperature: null
  similarity: 0.6
  clustering: linked
  frequency: text
  min_share: 0.5
  representative: image
  order: relations
  attributes: false
  limit: 16
fusion:
  mode: exact
  candidates: 200
  fluency: 0.1
  image: 0.4
  memory: 0.2
  memory_term: mean
cbart:
  rounds: 10
  min_tokens: 0
  repetition_penalty: 1.0
  guards: false
tf:
  prefix: The image above depicts that
invlm:
  beams: 5
  max_tokens: 64
