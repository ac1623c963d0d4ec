"""How far a scan lies from healthy people: by region, by voxel and on the brain's surface."""
