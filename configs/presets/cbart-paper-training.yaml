# For `cutline train cbart --from MODEL`: the recipe of MeaCap's text-only training. Its authors make
# ten examples of each sentence and pass over them ten times; an epoch here draws one. Their cut of
# the rate on a plateau is left out.
examples: paper
fit:
  optimizer: adamw
  learning_rate: 0.00001
  schedule: constant
  weight_decay: 0.0
  clip: null
  batch_size: 12
  epochs: 100
  validations: 50
