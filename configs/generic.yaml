# Any 3D data: the grid comes from the cohort, and nothing is assumed about brains or FDG.
extends: default
data:
  modality: generic
  voxel_mm: 4.0
  intensity: magnitude
# Stronger whitening and decay have been shown to help only on FDG.
network:
  whitened_patterns: 5
pretraining:
  statistics_scans: 400
finetuning:
  weight_decay: 4.0e-3
