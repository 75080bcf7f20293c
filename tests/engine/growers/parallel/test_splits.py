"""Every node of a tree that tries all columns, against a slow search of the same rows."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import kstest

from pyrandomforest.trees.format import LEAF


def gains(left_sums, left_weights, total, weight):
    """The fall in the sum of squares, which for class indicators is that in Gini impurity."""
    right_weights = weight - left_weights
    difference = left_sums / left_weights[:, None] - (total - left_sums) / right_weights[:, None]
    return (difference**2).sum(axis=1) * left_weights * right_weights / weight


def best_gain(values, n_levels, sums, weights, draws, min_bucket, max_set_levels=53):
    """The best gain on one column, None if it has no split, or NaN if the search is not exact."""
    distinct, group = np.unique(values, return_inverse=True)  # Missing values are the last group.
    by_group = np.array([np.bincount(group, column) for column in (draws, weights, *sums.T)]).T
    if len(distinct) < 2:
        return None
    if 0 < n_levels <= max_set_levels and np.isfinite(distinct).sum() <= 10:
        sets = np.array([(*bits, 0) for bits in product((0, 1), repeat=len(distinct) - 1)])
        left = sets[1:] @ by_group
    elif n_levels > max_set_levels or (n_levels and (sums.shape[1] > 2 or min_bucket > 1)):
        return np.nan
    elif n_levels:
        left = by_group[np.argsort(by_group[:, 2] / by_group[:, 1])].cumsum(axis=0)[:-1]
    else:
        left = by_group.cumsum(axis=0)[:-1]
        if np.isnan(distinct[-1]):
            left = np.vstack([left, left[:-1] + by_group[-1]])
    left = left[np.minimum(left[:, 0], draws.sum() - left[:, 0]) >= min_bucket]
    return gains(left[:, 2:], left[:, 1], sums.sum(0), weights.sum()).max() if len(left) else None


def check_tree(inputs, batch, nodes):
    draws = batch.inbag[0]
    weights = draws.astype(float)
    if inputs.params.classwt.size:
        classes = inputs.data.y.astype(int)
        weights *= (
            inputs.params.classwt
            / inputs.params.classwt.sum()
            / np.bincount(classes)
            * len(classes)
        )[classes]
    costs = inputs.params.class_costs if inputs.params.class_costs.size else 1
    for index, node in enumerate(nodes):
        y, w = inputs.data.y[node.rows], weights[node.rows]
        assert node.n_node_samples == draws[node.rows].sum()
        if inputs.data.n_classes:
            sums = np.eye(inputs.data.n_classes)[y.astype(int)] * w[:, None]
            totals = sums.sum(axis=0) * costs
            sums = sums * np.sqrt(costs)
            if node.column == LEAF:
                assert totals[int(node.value)] == pytest.approx(totals.max())
            else:
                assert node.value == 0
        else:
            sums = ((y - y[0]) * w)[:, None]
            assert node.value == pytest.approx(np.average(y, weights=w), 1e-14, 1e-12 * np.ptp(y))
        size = len(y) if inputs.data.n_classes else node.n_node_samples
        if np.ptp(y) == 0 or (index and size <= inputs.params.nodesize):
            assert node.column == LEAF
            continue
        columns = zip(batch.x[:, node.rows], inputs.data.n_levels, strict=True)
        own, limits = draws[node.rows], (inputs.params.min_bucket, inputs.params.max_set_levels)
        best = [best_gain(values, levels, sums, w, own, *limits) for values, levels in columns]
        if node.column == LEAF:
            assert all(gain is None or np.isnan(gain) for gain in best)
            continue
        left = node.goes_left
        (gain,) = gains(sums[left].sum(0)[None], w[left].sum()[None], sums.sum(0), w.sum())
        slack = 1e-12 * w.sum() * (1 if inputs.data.n_classes else np.ptp(y) ** 2)
        assert node.impurity_decrease == pytest.approx(gain, rel=1e-9, abs=slack)
        assert gain >= np.nanmax([0, *(g for g in best if g is not None)]) * (1 - 1e-9) - slack
        assert min(own[left].sum(), own[~left].sum()) >= inputs.params.min_bucket
        values = batch.x[node.column, node.rows]
        known = ~np.isnan(values)
        if inputs.params.na_learn and known.all():
            assert node.missing_go_to_left == (own[left].sum() >= own[~left].sum())
        if not inputs.data.n_levels[node.column]:
            lower = values[left & known].max(initial=-np.inf)
            assert node.threshold == (lower + values[~left & known].min(initial=np.inf)) / 2


def mixed_table(rng, rows):
    """Columns for each path: fine and coarse ranks, heavy ties, a constant, and factors."""
    columns = [
        rng.normal(size=rows),
        rng.integers(7, size=rows),
        rng.exponential(size=rows) * (rng.random(rows) < 0.3),
        rng.normal(size=rows).round(2),
        np.zeros(rows),
        *(rng.integers(1, levels + 1, size=rows) for levels in (2, 5, 10, 50)),
    ]
    signal = columns[0] * columns[3] + columns[2] + np.sin(columns[1]) + np.cos(columns[6])
    return columns, [0] * 5 + [2, 6, 10, 53], signal


def response(rng, signal, classes, noise=1.0):
    y = signal + noise * rng.normal(size=len(signal))
    if not classes:
        return y - y.mean()
    return np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1] ** 0.6))


@pytest.mark.parametrize("classes", [0, 2, 3, 12])
@pytest.mark.parametrize(("seed", "nodesize"), [(0, 1), (1, 7)])
def test_every_split_is_the_best(make_inputs, grow, nodes_of, classes, seed, nodesize):
    rng = np.random.default_rng(seed)
    columns, levels, signal = mixed_table(rng, 500)
    y = response(rng, signal, classes)
    classwt = rng.uniform(0.1, 9, classes) if classes and seed else []
    inputs = make_inputs(
        columns, y, classes, levels, sampsize=500, nodesize=nodesize, classwt=classwt
    )
    batch = grow(inputs, seed=seed)
    check_tree(inputs, batch, nodes_of(inputs, batch))


@pytest.mark.parametrize("classes", [0, 2, 3, 12])
@pytest.mark.parametrize("noise", [0.05, 1, 100])
def test_pruned_nodes_keep_their_best_split(make_inputs, grow, nodes_of, classes, noise):
    rng = np.random.default_rng(classes)
    columns, _, signal = mixed_table(rng, 6000)
    columns = [*columns[:5], rng.random(6000), rng.integers(300, size=6000), np.ones(6000)]
    y = response(rng, signal + (classes == 0) * rng.standard_t(2, 6000), classes, noise)
    classwt = rng.uniform(0.1, 9, classes) if classes and noise == 1 else []
    inputs = make_inputs(
        columns, y, classes, [0] * 7 + [1], sampsize=6000, nodesize=128, classwt=classwt
    )
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


def test_small_numeric_table(make_inputs, grow, nodes_of):
    rng = np.random.default_rng(0)
    columns, _, signal = mixed_table(rng, 250)
    inputs = make_inputs(columns[:3], response(rng, signal, 3), 3, sampsize=250)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


@pytest.mark.parametrize(("width", "classes"), [(2, 0), (11, 0), (11, 5)])
def test_large_tables_kept_by_column_or_by_row(make_inputs, grow, nodes_of, width, classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(width, 70_000))
    y = response(rng, x[0] + x[-1] * (x[1] > 1), classes)
    inputs = make_inputs([*x, np.ones(70_000)], y, classes, [0] * width + [1], nodesize=40_000)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize(("missing", "min_bucket"), [(False, 1), (True, 1), (True, 30)])
def test_sparse_columns_keep_their_best_split(
    make_inputs, grow, nodes_of, classes, missing, min_bucket
):
    rng = np.random.default_rng(classes)
    rare = rng.random((4, 3000)) < 0.06
    columns = [
        rng.exponential(size=3000) * rare[0],
        rng.exponential(size=3000) * rare[0],  # Dense in a node that the first column has made.
        rng.normal(size=3000) * rare[1],
        rng.normal(size=3000),
        1.0 - rare[2],
        np.where(rare[3], rng.normal(size=3000), np.nan if missing else 0),
    ]
    y = response(rng, np.nansum(columns, axis=0) - 0.9 * columns[3], classes, noise=0.2)
    if missing:
        columns[2][(rng.random(3000) < 0.05) & (y > np.median(y))] = np.nan
    settings = {"sampsize": 3000, "nodesize": 128, "min_bucket": min_bucket}
    settings["classwt"] = rng.uniform(0.1, 9, classes)
    inputs = make_inputs([*columns, np.ones(3000)], y, classes, [0] * 6 + [1], **settings)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize("maxnodes", [150, 6000])  # Level by level, and depth first.
def test_a_sparse_column_is_exact_whichever_node_last_tried_it(
    make_inputs, grow, nodes_of, classes, maxnodes
):
    rng = np.random.default_rng(classes)
    x = rng.normal(size=(12, 6000)) * (rng.random((12, 6000)) < 0.04)
    x[0] = rng.normal(size=6000)
    y = response(rng, x.sum(axis=0) - 0.7 * x[0], classes, noise=0.2)
    settings = {"sampsize": 6000, "nodesize": 128, "mtry": 3, "maxnodes": maxnodes}
    inputs = make_inputs([*x, np.ones(6000)], y, classes, [0] * 12 + [1], **settings)
    batch, targets = grow(inputs, 2), np.eye(classes)[y] if classes else y[:, None]
    splits = [node for node in nodes_of(inputs, batch, 1) if node.column > 0]
    assert len(splits) > 40
    for node in splits:
        draws = batch.inbag[1, node.rows]
        sums = targets[node.rows] * draws[:, None]
        best = best_gain(x[node.column, node.rows], 0, sums, draws, draws, 1)
        assert node.impurity_decrease == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("classes", [2, 3, 9])
# Less than one set of lanes, and over two.
@pytest.mark.parametrize(("n_factors", "min_bucket"), [(3, 1), (19, 1), (3, 11)])
def test_small_factors_side_by_side(make_inputs, grow, nodes_of, classes, n_factors, min_bucket):
    rng = np.random.default_rng(classes)
    levels = [6 - column % 6 for column in range(n_factors)]
    columns = [1 + (count * rng.random(400) ** 2).astype(int) for count in levels]
    y = response(rng, np.sin(2 * np.array(columns)).sum(axis=0), classes)
    settings = {"sampsize": 400, "classwt": 1 + rng.random(classes), "min_bucket": min_bucket}
    inputs = make_inputs(columns, y, classes, levels, **settings)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


def with_missing(rng, columns, y):
    """Blank cells at random, by the response, in nearly every row, and in none."""
    chances = [0.2, 0.5 * (y > np.median(y)), 0.97, 0, 0.3, 0.1, 0.4 * (y == y.max()), 0.2, 0.2]
    pairs = zip(columns, chances, strict=False)
    return [np.where(rng.random(len(y)) < chance, np.nan, column) for column, chance in pairs]


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("missing", "min_bucket"), [(True, 1), (True, 4), (False, 9)])
@pytest.mark.parametrize(("rows", "nodesize"), [(300, 1), (4000, 128)])
def test_splits_with_missing_values_or_min_bucket_are_the_best(
    make_inputs, grow, nodes_of, classes, missing, min_bucket, rows, nodesize
):
    rng = np.random.default_rng(classes + min_bucket)
    columns, levels, signal = mixed_table(rng, rows)
    y = response(rng, signal, classes)
    columns = with_missing(rng, columns, y) if missing else columns
    settings = {"sampsize": rows, "nodesize": nodesize, "min_bucket": min_bucket * (rows // 300)}
    settings["min_bucket"] = settings["min_bucket"] if min_bucket > 1 else 1
    settings["classwt"] = rng.uniform(0.1, 9, classes) if min_bucket == 4 else []
    width = 5 if rows > 300 else 9  # With factors, few large nodes would split on a number.
    inputs = make_inputs(columns[:width], y, classes, levels[:width], **settings)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


@pytest.mark.parametrize("classes", [2, 4])
def test_class_costs_weight_each_squared_count(make_inputs, grow, nodes_of, classes):
    rng = np.random.default_rng(classes)
    columns, levels, signal = mixed_table(rng, 2000)
    y, costs = response(rng, signal, classes), rng.uniform(0.1, 9, classes)
    inputs = make_inputs(columns[:8], y, classes, levels[:8], nodesize=30, class_costs=costs)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(("n_levels", "max_set_levels"), [(40, 0), (54, 53), (1024, 53)])
def test_many_levels_are_split_in_one_order_from_the_bag(
    make_inputs, grow, nodes_of, classes, n_levels, max_set_levels
):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=8000)
    y = response(rng, 2 * np.sin(codes), classes)
    settings = {"sampsize": 8000, "nodesize": 200, "max_set_levels": max_set_levels}
    inputs = make_inputs([codes + 1], y, classes, [n_levels], **settings)
    batch = grow(inputs)
    draws, targets = batch.inbag[0], np.eye(classes)[y] if classes else y[:, None]
    sizes = np.bincount(codes, draws, n_levels)
    seen = np.flatnonzero(sizes)
    means = np.array([np.bincount(codes, draws * each, n_levels) for each in targets.T]).T
    deviations = means[seen] / sizes[seen, None] - np.average(targets, 0, draws)
    score = deviations @ np.linalg.eigh(deviations.T * sizes[seen] @ deviations)[1][:, -1]
    nodes = nodes_of(inputs, batch)
    assert len(nodes) > 20
    for node in (node for node in nodes if node.column != LEAF):
        is_left = np.isin(seen + 1, node.left_levels)
        left, right = score[is_left], score[~is_left]
        assert min(left.max() - right.min(), right.max() - left.min()) < 1e-3
    check_tree(inputs, batch, nodes)


def test_levels_are_put_in_order_when_most_of_them_have_no_row(make_inputs, grow, nodes_of):
    codes = np.arange(200) % 100 + 1  # These fit in a byte, and the ranks of 300 levels do not.
    inputs = make_inputs([codes], codes % 2, 0, [300], max_depth=1)
    _, left, right = nodes_of(inputs, grow(inputs))
    assert [(leaf.value, leaf.n_node_samples) for leaf in (left, right)] == [(0, 100), (1, 100)]


def test_out_of_bag_rows_do_not_inform_the_order_of_levels(make_inputs, grow):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(1, 301, size=900), rng.normal(size=900)
    first = grow(make_inputs([codes], y, 0, [300], sampsize=900))
    y[first.inbag[0] == 0] += 100 * rng.normal(size=(first.inbag[0] == 0).sum())
    for ours, theirs in zip(
        grow(make_inputs([codes], y, 0, [300], sampsize=900)).trees, first.trees, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("missing", [True, False])  # These take four lanes, and eight.
def test_random_splits_report_their_true_gain(make_inputs, grow, nodes_of, classes, missing):
    rng = np.random.default_rng(0)
    columns, levels, signal = mixed_table(rng, 400)
    y = response(rng, signal, classes)
    if missing:
        columns, levels = [*with_missing(rng, columns, y), rng.integers(1, 81, 400)], [*levels, 80]
    inputs = make_inputs(columns, y, classes, levels, num_random_splits=3, min_bucket=2)
    batch, sums = grow(inputs), np.eye(classes)[y] if classes else y[:, None]
    splits = [node for node in nodes_of(inputs, batch) if node.column != LEAF]
    assert len({node.column for node in splits}) > 6
    for node in splits:
        own, left = sums[node.rows], node.goes_left
        (gain,) = gains(own[left].sum(0)[None], left.sum()[None], own.sum(0), len(own))
        assert node.impurity_decrease == pytest.approx(gain, abs=1e-9)
        assert 2 <= left.sum() <= len(left) - 2


@pytest.mark.parametrize("side", [0, 1])
def test_a_random_split_sends_missing_values_to_the_better_side(make_inputs, grow, side):
    x, y = [0, 0, 1, 1, np.nan], [0, 0, 9, 9, 9 * side]
    trees = grow(make_inputs([x], y, num_random_splits=1, max_depth=1), 20).trees
    assert (trees.missing_go_to_left[::3] == (side == 0)).all()


def test_a_random_threshold_is_uniform_over_the_range(make_inputs, grow):
    inputs = make_inputs([[2, 3, 3, 12]], [0, 1, 5, 2], num_random_splits=1, max_depth=1)
    thresholds = grow(inputs, 2000).trees.nodes["threshold"][::3]
    assert kstest(thresholds, "uniform", (2, 10)).pvalue > 0.001


@pytest.mark.parametrize("classes", [2, 3])
def test_only_mixed_leaves_keep_their_weighted_class_shares(make_inputs, grow, nodes_of, classes):
    rng = np.random.default_rng(0)
    columns, levels, signal = mixed_table(rng, 500)
    y, priors = response(rng, signal, classes), rng.uniform(1, 3, classes)
    settings = {"sampsize": 500, "nodesize": 9, "classwt": priors, "class_shares": True}
    inputs = make_inputs(columns, y, classes, levels, **settings)
    batch, n_mixed = grow(inputs, 2), 0
    for tree in range(2):
        for leaf in (node for node in nodes_of(inputs, batch, tree) if node.column == LEAF):
            totals = np.bincount(y[leaf.rows], batch.inbag[tree, leaf.rows], classes)
            totals = totals * priors / np.bincount(y)
            if np.count_nonzero(totals) == 1:
                assert leaf.shares is None
            else:
                np.testing.assert_allclose(leaf.shares, totals / totals.sum(), rtol=1e-12)
                n_mixed += 1
    assert len(batch.trees.leaf_vectors) == n_mixed > 10


def test_many_levels_and_classes_take_the_best_of_512_random_sets(make_inputs, grow):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(50, size=900), rng.integers(3, size=900)
    inputs = make_inputs([codes + 1], y, 3, [50], maxnodes=2)
    ours = grow(inputs, 100).impurity_decrease[::3]
    table = np.bincount(codes * 3 + y, minlength=150).reshape(50, 3)
    left = rng.integers(2, size=(100 * 512, 50)).astype(float) @ table
    expected = gains(left, left.sum(1), table.sum(0), 900).reshape(100, 512).max(axis=1)
    assert abs(ours.mean() - expected.mean()) < 4 * expected.std() * np.sqrt(2 / 100)


@pytest.mark.parametrize(("offset", "scale"), [(1e15, 1), (0, 1e150), (0, 1e-150)])
def test_huge_offsets_and_scales(make_inputs, grow, nodes_of, offset, scale):
    rng = np.random.default_rng(0)
    columns, levels, signal = mixed_table(rng, 400)
    y = response(rng, signal, 0) * scale + offset * (columns[5] - 1.5)
    inputs = make_inputs(columns, y, levels=levels, nodesize=20)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


def test_unsupervised_tree_splits_its_own_table(make_inputs, grow, nodes_of):
    columns, levels, _ = mixed_table(np.random.default_rng(0), 200)
    y = np.repeat([0, 1], 200)
    inputs = make_inputs(columns, y, 2, levels, unsupervised=True, sampsize=400, nodesize=10)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))
