# The paper's second baseline: no pretraining.
extends: paper
pretraining:
  loss: none
