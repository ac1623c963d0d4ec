from tests.dpnn_tf.study.attribution_density import trained_and_randomised


def test_attribution_is_dense_where_the_simulator_changed_the_brain_until_randomised(prepared, run):
    trained, randomised = trained_and_randomised(prepared, run)
    assert min(trained.values()) > 2, trained  # Of 60 scans at 6 mm; the benchmark is full size.
    assert max(randomised.values()) < 1, randomised
