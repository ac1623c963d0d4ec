# Our recipe: project each scan's deviation from the cohort onto several maps.
extends: null
network:
  kind: deviation
  longest_side: 48
  width: 24
  maps: 12
  map_side: 24
  start_at_factors: true
  realign: true
  realign_step: 3
  asymmetry: 0.5
  emphasis: 0.5
  whitening: true
  whitened_patterns: 12
  linear_probe: true
pretraining:
  learning_rate: 3.0e-3
  statistics_scans: 64
  batch_size: 8
  max_epochs: 2
  least_batches: 25
  patience: 3
  cosine_decay: true
finetuning:
  compression_rate: 3.0e-5
  classification_rate: 1.0e-3
  weight_decay: 1.0e-2
  balance_classes: true
  batch_size: 32
  max_epochs: 3
  patience: null
  cosine_decay: true
