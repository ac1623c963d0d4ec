extends: null
name: default
data:
  modality: fdg
  voxel_mm: 8.0
  intensity: global_mean
  reading:
    orientation: null
    frames: null
  columns:
    subject: null
    path: null
    diagnosis: null
    site: null
    fold: null
  worksheet: null
  class_map: {}
  scans: null
  template: null
  drop_refused: false
network:
  kind: deviation
  longest_side: 48
  width: 8
  maps: 4
  realign: true
  asymmetry: 0.5
  emphasis: 0.5
  whitening: true
pretraining:
  batch_size: 16
  max_epochs: 5
  patience: 3
  least_batches: 40
  cosine_decay: true
  loss: mse_ssim
  learning_rate: 0.01
finetuning:
  batch_size: 32
  max_epochs: 10
  patience: null
  least_batches: 6
  cosine_decay: true
  compression_rate: 0.0001
  classification_rate: 0.03
  weight_decay: 0.004
  balance_classes: true
study:
  folds: 2
  split: subject
  inner_folds: 2
  target_error: 0.05
  seed: 0
