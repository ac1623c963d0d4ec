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
    age: null
    sex: null
    duration: null
    scan_date: null
  worksheet: null
  class_map: {}
  classes:
  - PD
  - MSA
  others: []
  controls:
  - HC
  - HCs
  - NC
  - CN
  - HV
  - CTRL
  - CTL
  - CON
  - control
  - controls
  - healthy
  - normal
  - healthy control
  - healthy controls
  - normal control
  - normal controls
  - healthy volunteer
  - cognitively normal
  - Kontrolle
  - gesund
  covariates: []
  date_order: null
  trust_paths: false
  scans: null
  template: null
  drop_refused: false
network:
  kind: deviation
  longest_side: 48
  width: 8
  maps: 4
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
  batch_size: 8
  max_epochs: 2
  patience: 3
  least_batches: 25
  cosine_decay: true
  loss: mse_ssim
  learning_rate: 0.003
  statistics_scans: 64
finetuning:
  batch_size: 32
  max_epochs: 3
  patience: null
  least_batches: 1
  cosine_decay: true
  compression_rate: 3.0e-05
  classification_rate: 0.001
  weight_decay: 0.01
  balance_classes: true
study:
  folds: 2
  split: subject
  inner_folds: 2
  target_error: 0.3
  seed: 0
  subgroups: {}
