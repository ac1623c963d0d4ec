import zlib
from base64 import b64decode

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_tools.scan.grid import Grid
from dpnn_tf.reports.brain_maps import Overlay, evidence_scale
from dpnn_tf.reports.viewer import viewer_data


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=12)
@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 7, 70])] * 3),
    modality=st.sampled_from(["fdg", "generic"]),
    level=st.sampled_from([-1000.0, 0.0, 1e-6, 1e5]),
    spread=st.sampled_from([0.0, 1.0]),
)
def test_any_grid_and_any_intensities_can_be_drawn(shape, modality, level, spread):
    noise = spread * np.random.default_rng(0).normal(size=shape).astype(np.float32)
    grid = Grid(shape=shape, voxel_mm=0.7, origin_mm=(300, -20, 5))
    overlay = Overlay.of(level * (1 + noise), 1e-4 * noise, grid, modality)
    scale = evidence_scale([overlay])
    assert overlay.grey.min() >= 0 and overlay.grey.max() <= 1 and scale.limit > 0
    sagittal, *axial = overlay.strip(scale).panels
    x, y, z = shape
    assert sagittal.pixels.shape == (z, y, 3)
    assert {panel.pixels.shape for panel in axial} == {(y, x, 3)}
    for panel, centres in [(sagittal, grid.axes_mm()[0]), *((p, grid.axes_mm()[2]) for p in axial)]:
        assert np.abs(centres - int(panel.caption.split()[-1])).min() <= 0.5
    grey = np.frombuffer(zlib.decompress(b64decode(viewer_data(overlay, scale)["grey"])), np.uint8)
    np.testing.assert_allclose(grey.reshape(shape) / 255, overlay.grey, atol=0.002)
