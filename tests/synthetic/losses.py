"""A loss of uptake drawn from MNI coordinates, and so independent of the atlas."""

import nibabel
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage


def with_parietal_loss(image, side, loss=0.3):
    """Lower an image in MNI space behind the postcentral gyrus, with edges as blurred as PET's."""
    x, y, z = apply_affine(image.affine, np.indices(image.shape).T).T
    lateral = -x if side == "left" else x
    lobe = (lateral > 2) & (y < -38) & (y > -82) & (z > 24)
    share = ndimage.gaussian_filter(lobe.astype(float), 3 / np.array(image.header.get_zooms()))
    voxels = image.get_fdata() * (1 - loss * share)
    return nibabel.Nifti1Image(voxels.astype(np.float32), image.affine)
