from data_tools.base.parallel import ordered_map


def test_results_keep_their_order_and_the_input_is_not_drained():
    taken = []
    results = ordered_map(lambda n: -n, (taken.append(n) or n for n in range(1000)))
    assert next(results) == 0
    assert len(taken) < 50
    assert list(results) == [-n for n in range(1, 1000)]
