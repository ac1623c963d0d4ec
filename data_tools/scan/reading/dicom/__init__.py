"""From a disc's DICOM files to the one series that is its scan, and to that series' voxels."""
