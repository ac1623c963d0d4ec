# The default recipe on coarser voxels, for `dpnn demo`.
extends: default
data:
  voxel_mm: 4.0
