import nibabel as nib
import numpy as np
import pytest

from serving.runtime import load_tensorflow

load_tensorflow()


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    """Writes a small generic cohort in which a bright blob is on the left or on the right."""

    def write(subjects=40, shuffled=False, seed=0):
        folder, rng = tmp_path_factory.mktemp("blobs"), np.random.default_rng(seed)
        sides = np.resize(["left", "right"], subjects)
        labels = rng.permutation(sides) if shuffled else sides
        lines = ["subject,path,diagnosis,site"]
        for number, (side, label) in enumerate(zip(sides, labels, strict=True)):
            volume = rng.normal(1, 0.2, (10, 12, 9)).astype(np.float32)
            volume[slice(1, 4) if side == "left" else slice(6, 9), 4:8, 3:6] += 1
            nib.save(nib.Nifti1Image(volume, np.diag([4, 4, 4, 1])), folder / f"{number}.nii")
            lines.append(f"s{seed}-{number},{number}.nii,{label},{'AB'[number // 2 % 2]}")
        (folder / "labels.csv").write_text("\n".join(lines))
        return folder / "labels.csv"

    return write
