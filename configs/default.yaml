# Our recipe: project each scan's deviation from the cohort onto several maps.
extends: null
network:
  kind: deviation
  longest_side: 48
  width: 24
  maps: 12
  realign: true
  asymmetry: 0.5
  emphasis: 0.5
  whitening: true
pretraining:
  learning_rate: 1.0e-2
  batch_size: 16
  max_epochs: 5
  least_batches: 40
  patience: 3
  cosine_decay: true
finetuning:
  compression_rate: 1.0e-4
  classification_rate: 3.0e-2
  weight_decay: 4.0e-3
  balance_classes: true
  batch_size: 32
  max_epochs: 10
  least_batches: 6
  patience: null
  cosine_decay: true
