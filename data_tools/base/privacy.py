"""How many people an aggregate needs before it may leave the hospital."""

MIN_SUBJECTS_PER_VOXEL = 3
"""Where fewer subjects are non-zero, as in sparse lesion masks, their mean would outline them."""
MIN_SUBJECTS_PER_GROUP = 5
"""No mean or map of a smaller group is shared."""
SUBJECTS_PER_COMPONENT = 10
"""A small cohort's principal components span its scans, so only one is kept for this many."""
