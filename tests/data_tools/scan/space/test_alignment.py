import numpy as np

from data_tools.scan.space.alignment import Fit


def test_a_mirrored_fit_never_ends_the_search_or_moves_a_scan():
    assert Fit(np.diag([0.9, 1.1, 1, 1]), explained=0.95).is_head_sized
    assert not Fit(np.diag([-0.9, 1.1, 1, 1]), explained=0.95).is_head_sized
