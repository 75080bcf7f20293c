"""Growing trees from small tables, and reading them back."""

from types import SimpleNamespace

import numpy as np
import pytest

from pyrandomforest.growers.parallel import ParallelGrower
from pyrandomforest.growers.plan import Plan
from pyrandomforest.trees.format import LEAF, take


def _plan(columns, y, classes=0, levels=None, **settings):
    """Plan fully grown trees that try every column. Only a bag with a given size is random."""
    x = np.array(columns, float)
    y = np.array(y, float)
    defaults = {
        "unsupervised": False,
        "mtry": len(x),
        "nodesize": 1,
        "maxnodes": None,
        "replace": "sampsize" in settings,
        "strata": None,
        "weights": None,
        "classwt": None,
    }
    sampsize = np.atleast_1d(settings.pop("sampsize", len(y)))
    levels = np.array(levels or [0] * len(x), np.int32)
    return Plan(x, levels, y, classes, sampsize=sampsize, **defaults | settings)


def _left_levels(tree, node, levels):
    words = tree.level_sets[int(tree.nodes["threshold"][node]) :][: -(-levels // 64)]
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    assert not bits[levels:].any()
    return np.flatnonzero(bits) + 1


def _nodes(plan, batch, number=0):
    """List a tree's nodes, each with the bag's rows that reach it."""
    tree = take(batch.trees, number, number + 1)
    rows_of, nodes = [np.flatnonzero(batch.inbag[number])], []
    for index, (threshold, column, left) in enumerate(tree.nodes.tolist()):
        node = SimpleNamespace(rows=rows_of[index], column=column, threshold=threshold)
        node.value, node.weight = tree.value[index], tree.weight[index]
        node.gain = batch.gain[batch.trees.starts[number] + index]
        nodes.append(node)
        if column == LEAF:
            assert (threshold, left, node.gain) == (0, 0, 0)
            continue
        assert left == len(rows_of)
        values = batch.x[column, node.rows]
        if plan.levels[column]:
            node.left_levels = _left_levels(tree, index, plan.levels[column])
            node.goes_left = np.isin(values, node.left_levels)
        else:
            node.goes_left = values <= threshold
        assert 0 < node.goes_left.sum() < len(values)
        rows_of += [node.rows[node.goes_left], node.rows[~node.goes_left]]
    assert len(rows_of) == len(nodes)
    return nodes


@pytest.fixture
def make_plan():
    return _plan


@pytest.fixture
def grow():
    return lambda plan, ntree=1, seed=1: ParallelGrower(plan, seed, 1).grow(range(ntree))


@pytest.fixture
def nodes_of():
    return _nodes
