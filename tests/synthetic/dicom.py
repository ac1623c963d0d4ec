"""Writing images as a scanner would."""

from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from pydicom import Dataset, FileMetaDataset, uid


def write_dicom(image: nibabel.Nifti1Image, folder: Path, *, modality: str = "PT") -> Path:
    """A series of 16-bit slices, each with its own slope, in files whose names have no order."""
    folder.mkdir(parents=True, exist_ok=True)
    voxel_to_lps = np.diag([-1, -1, 1, 1]) @ image.affine
    voxel_mm, values = voxel_sizes(image.affine), image.get_fdata(dtype=np.float32).clip(0)
    series = uid.generate_uid(entropy_srcs=[str(folder), modality])
    for k in range(image.shape[2]):
        slope = float(f"{values[..., k].max() / 32767 or 1:.6g}")
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.SOPClassUID = uid.PositronEmissionTomographyImageStorage
        file.SOPInstanceUID = uid.generate_uid(entropy_srcs=[series, str(k)])
        file.StudyInstanceUID = file.FrameOfReferenceUID = "1.2.3"
        file.SeriesInstanceUID, file.SeriesNumber = series, 1 + (modality == "PT")
        file.Modality, file.ImageType = modality, ["ORIGINAL", "PRIMARY"]
        file.InstanceNumber, file.PatientPosition = k + 1, "HFS"
        file.ImagePositionPatient = _decimals(apply_affine(voxel_to_lps, (0, 0, k)))
        file.ImageOrientationPatient = _decimals((voxel_to_lps[:3, :2] / voxel_mm[:2]).T.ravel())
        file.PixelSpacing, file.SliceThickness = _decimals(voxel_mm[1::-1]), f"{voxel_mm[2]:.5f}"
        file.RescaleSlope, file.RescaleIntercept = slope, 0
        pixels = np.round(values[..., k].T / slope).clip(0, 32767).astype(np.int16)
        file.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        file.save_as(folder / f"{modality}{file.SOPInstanceUID[-8:]}", enforce_file_format=True)
    return folder


def _decimals(values: np.ndarray) -> list[str]:
    return [f"{value:.5f}" for value in values]
