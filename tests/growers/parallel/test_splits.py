"""Every node of a tree that tries all columns, against a slow search of the same rows."""

from itertools import product

import numpy as np
import pytest

from pyrandomforest.trees.format import LEAF


def gains(left_sums, left_weights, total, weight):
    """The fall in the sum of squares, which for class indicators is that in Gini impurity."""
    right_weights = weight - left_weights
    difference = left_sums / left_weights[:, None] - (total - left_sums) / right_weights[:, None]
    return (difference**2).sum(axis=1) * left_weights * right_weights / weight


def best_gain(values, is_factor, sums, weights):
    """The best gain on one column, None if it is constant, or NaN if it has too many sets."""
    distinct, group = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return None
    by_group = np.array([np.bincount(group, column) for column in (weights, *sums.T)]).T
    if is_factor and len(distinct) <= 10:
        sets = np.array([(*bits, 0) for bits in product((0, 1), repeat=len(distinct) - 1)])
        left = sets[1:] @ by_group
    elif is_factor and sums.shape[1] > 2:
        return np.nan
    else:
        order = np.argsort(by_group[:, 1] / by_group[:, 0]) if is_factor else slice(None)
        left = by_group[order].cumsum(axis=0)[:-1]
    return gains(left[:, 1:], left[:, 0], sums.sum(axis=0), weights.sum()).max()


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
    for index, node in enumerate(nodes):
        y, w = inputs.data.y[node.rows], weights[node.rows]
        assert node.n_node_samples == draws[node.rows].sum()
        if inputs.data.n_classes:
            sums = np.eye(inputs.data.n_classes)[y.astype(int)] * w[:, None]
            totals = sums.sum(axis=0)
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
        best = [best_gain(values, levels, sums, w) for values, levels in columns]
        if node.column == LEAF:
            assert best == [None] * len(best)
            continue
        left = node.goes_left
        (gain,) = gains(sums[left].sum(0)[None], w[left].sum()[None], sums.sum(0), w.sum())
        slack = 1e-12 * w.sum() * (1 if inputs.data.n_classes else np.ptp(y) ** 2)
        assert node.impurity_decrease == pytest.approx(gain, rel=1e-9, abs=slack)
        assert gain >= np.nanmax([0, *(g for g in best if g is not None)]) * (1 - 1e-9) - slack
        if not inputs.data.n_levels[node.column]:
            values = batch.x[node.column, node.rows]
            assert node.threshold == (values[left].max() + values[~left].min()) / 2


def mixed_table(rng, rows):
    """Columns for each path: fine and coarse ranks, heavy ties, a constant, and factors."""
    columns = [
        rng.normal(size=rows),
        rng.integers(7, size=rows),
        rng.exponential(size=rows) * (rng.random(rows) < 0.3),
        rng.normal(size=rows).round(2),
        np.zeros(rows),
        *(rng.integers(1, levels + 1, size=rows) for levels in (2, 5, 10, 70)),
    ]
    signal = columns[0] * columns[3] + columns[2] + np.sin(columns[1]) + np.cos(columns[6])
    return columns, [0] * 5 + [2, 6, 10, 70], signal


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


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_factor_of_1024_levels(make_inputs, grow, nodes_of, classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 1025, size=3000)
    y = response(rng, np.sin(codes), classes)
    inputs = make_inputs([codes], y, classes, [1024], sampsize=3000, nodesize=100)
    batch = grow(inputs)
    check_tree(inputs, batch, nodes_of(inputs, batch))


def test_many_levels_and_classes_take_the_best_of_512_random_sets(make_inputs, grow):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(150, size=900), rng.integers(3, size=900)
    inputs = make_inputs([codes + 1], y, 3, [150], maxnodes=2)
    ours = grow(inputs, 100).impurity_decrease[::3]
    table = np.bincount(codes * 3 + y, minlength=450).reshape(150, 3)
    left = rng.integers(2, size=(100 * 512, 150)).astype(float) @ table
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
