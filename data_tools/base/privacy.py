"""How many people an aggregate needs before it may leave the hospital."""

MIN_SUBJECTS_PER_VOXEL = 3
"""Where fewer subjects are non-zero, as in sparse lesion masks, their mean would outline them."""
