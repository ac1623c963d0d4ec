# Any 3D data: the grid comes from the cohort, and nothing is assumed about brains or FDG.
extends: default
data:
  modality: generic
  voxel_mm: 4.0
  intensity: magnitude
