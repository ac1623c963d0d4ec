"""Writing images as a scanner would."""

import copy
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from pydicom import Dataset, FileMetaDataset, uid

_SOP_CLASSES = {"PT": uid.PositronEmissionTomographyImageStorage, "CT": uid.CTImageStorage}


def write_dicom(
    image: nibabel.Nifti1Image, folder: Path, *, modality: str = "PT", **tags: Any
) -> Path:
    """Write a series of 16-bit slices, each with its own slope, under names that have no order.

    ``tags`` are set in every file, such as ``PatientID="7"``.
    """
    series = uid.generate_uid(entropy_srcs=[str(folder), modality, repr(tags)])
    return save_slices(dicom_slices(image, modality=modality, series=series, **tags), folder)


def dicom_slices(
    image: nibabel.Nifti1Image, *, modality: str = "PT", series: str = "", **tags: Any
) -> list[Dataset]:
    """Return the datasets of a 3D or 4D image, frame by frame."""
    voxel_to_lps = np.diag([-1, -1, 1, 1]) @ image.affine
    voxel_mm = voxel_sizes(image.affine)
    values = image.get_fdata(dtype=np.float32).clip(0)
    values = values.reshape(*image.shape[:2], -1, order="F")
    series = series or uid.generate_uid()
    slices = []
    for k in range(values.shape[2]):
        slope = float(f"{values[..., k].max() / 32767 or 1:.6g}")
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.SOPClassUID = _SOP_CLASSES.get(modality, uid.MRImageStorage)
        file.SOPInstanceUID = uid.generate_uid(entropy_srcs=[series, str(k)])
        file.StudyInstanceUID = file.FrameOfReferenceUID = "1.2.3"
        file.SeriesInstanceUID, file.SeriesNumber = series, 1 + (modality == "PT")
        file.Modality, file.ImageType = modality, ["ORIGINAL", "PRIMARY"]
        file.InstanceNumber, file.PatientPosition = k + 1, "HFS"
        position = apply_affine(voxel_to_lps, (0, 0, k % image.shape[2]))
        file.ImagePositionPatient = _decimals(position)
        file.ImageOrientationPatient = _decimals((voxel_to_lps[:3, :2] / voxel_mm[:2]).T.ravel())
        file.PixelSpacing, file.SliceThickness = _decimals(voxel_mm[1::-1]), f"{voxel_mm[2]:.5f}"
        file.RescaleSlope, file.RescaleIntercept = slope, 0
        pixels = np.round(values[..., k].T / slope).clip(0, 32767).astype(np.int16)
        file.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        file.update(tags)
        slices.append(file)
    return slices


def save_slices(slices: list[Dataset], folder: Path) -> Path:
    """Write datasets into a folder, under `file_name`."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in slices:
        file.save_as(folder / file_name(file), enforce_file_format=True)
    return folder


def file_name(file: Dataset) -> str:
    return f"{file.Modality}{file.SOPInstanceUID[-12:]}"


def enhanced(slices: list[Dataset], frames: int = 1) -> Dataset:
    """Return the slices as one Enhanced PET file, with a slope for each."""
    file = copy.deepcopy(slices[0])
    file.SOPClassUID, file.NumberOfFrames = uid.EnhancedPETImageStorage, len(slices)
    file.PixelData = b"".join(one.PixelData for one in slices)
    shared = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
    }
    own = {
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
    }
    file.SharedFunctionalGroupsSequence = [_groups(slices[0], shared)]
    file.PerFrameFunctionalGroupsSequence = [_groups(one, own) for one in slices]
    for one, groups in zip(slices, file.PerFrameFunctionalGroupsSequence, strict=True):
        time, place = divmod(one.InstanceNumber - 1, slices[-1].InstanceNumber // frames)
        content = item(InStackPositionNumber=place + 1, TemporalPositionIndex=time + 1)
        groups.FrameContentSequence = [content]
    for keywords in (shared | own).values():
        for keyword in keywords:
            delattr(file, keyword)
    return file


def item(**tags: Any) -> Dataset:
    """Return an item for a sequence."""
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def _groups(source: Dataset, groups: dict[str, tuple[str, ...]]) -> Dataset:
    return item(
        **{
            sequence: [item(**{keyword: source.get(keyword) for keyword in keywords})]
            for sequence, keywords in groups.items()
        }
    )


def _decimals(values: np.ndarray) -> list[str]:
    return [f"{value:.5f}" for value in values]
