"""From NIfTI, Analyze and DICOM files to voxels whose left and right are known."""
