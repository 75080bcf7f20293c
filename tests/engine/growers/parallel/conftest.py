"""Growing trees from small tables, and reading them back."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from pyrandomforest.data.schema import Task
from pyrandomforest.engine.growers.base import TrainingArrays
from pyrandomforest.engine.growers.parallel.grower import ParallelGrower
from pyrandomforest.engine.growers.params import TreeParams
from pyrandomforest.trees.format import LEAF, take


class Inputs(NamedTuple):
    data: TrainingArrays
    params: TreeParams


def _inputs(
    columns, y, classes=0, levels=None, unsupervised=False, strata=None, weights=None, **settings
):
    """Ask for fully grown trees that try every column. Only a bag with a given size is random."""
    x, y = np.array(columns, float), np.array(y, float)
    n_levels = np.array(levels or [0] * len(x), np.int32)
    task = Task.CLASSIFICATION if classes else Task.REGRESSION
    task = Task.UNSUPERVISED if unsupervised else task
    settings = {"mtry": len(x), "replace": "sampsize" in settings} | settings
    settings["sampsize"] = np.atleast_1d(settings.get("sampsize", len(y)))
    settings["classwt"] = np.array(settings.get("classwt", []), float)
    settings["na_learn"] = settings.get("na_learn", bool(np.isnan(x).any()))
    data = TrainingArrays(x, n_levels, y, task, classes, strata, weights)
    return Inputs(data, TreeParams(**settings))


def _left_levels(tree, node, levels):
    words = tree.level_sets[int(tree.nodes["threshold"][node]) :][: -(-levels // 64)]
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    assert not bits[levels:].any()
    return np.flatnonzero(bits) + 1


def _nodes(inputs, batch, number=0):
    """List a tree's nodes, each with the bag's rows that reach it."""
    tree = take(batch.trees, number, number + 1)
    rows_of, nodes = [np.flatnonzero(batch.inbag[number])], []
    for index, (threshold, column, left) in enumerate(tree.nodes.tolist()):
        node = SimpleNamespace(rows=rows_of[index], column=column, threshold=threshold)
        node.value, node.n_node_samples = tree.value[index], tree.n_node_samples[index]
        node.impurity_decrease = batch.impurity_decrease[batch.trees.starts[number] + index]
        nodes.append(node)
        if column == LEAF:
            assert (left, node.impurity_decrease) == (0, 0)
            node.shares = tree.leaf_vectors[int(threshold) - 1] if threshold else None
            continue
        assert left == len(rows_of)
        values = batch.x[column, node.rows]
        if inputs.data.n_levels[column]:
            node.left_levels = _left_levels(tree, index, inputs.data.n_levels[column])
            node.goes_left = np.isin(values, node.left_levels)
        else:
            node.goes_left = values <= threshold
        if inputs.params.na_learn:
            node.missing_go_to_left = tree.missing_go_to_left[index]
            node.goes_left[np.isnan(values)] = node.missing_go_to_left
        assert 0 < node.goes_left.sum() < len(values)
        rows_of += [node.rows[node.goes_left], node.rows[~node.goes_left]]
    assert len(rows_of) == len(nodes)
    return nodes


@pytest.fixture
def make_inputs():
    return _inputs


@pytest.fixture
def grow():
    return lambda inputs, ntree=1, seed=1: ParallelGrower(*inputs, seed, 1).grow(range(ntree))


@pytest.fixture
def nodes_of():
    return _nodes
