"""What holds of every forest, on seeded random data and settings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from pyrandomforest import predict, randomForest, set_seed
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.trees.format import LEAF
from tests.forests import assert_same_forest, assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


ANY_TYPE = st.sampled_from([0, 2, 3, 7])
EITHER_ENGINE = st.booleans()


@st.composite
def forests(draw, classes=ANY_TYPE, seeded=EITHER_ENGINE):
    """Return a forest and its predictors, with the generator left unseeded."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, count = draw(st.integers(14, 70)), draw(classes)
    makers = {
        "number": lambda: rng.normal(size=rows) * 10.0 ** rng.integers(-8, 9),
        "ties": lambda: rng.permutation(rows) % 3 - 1,
        "factor": lambda: pd.Categorical(rng.permutation(rows) % rng.integers(2, 14)),
        "ordered": lambda: pd.Categorical(rng.permutation(rows) % 4, ordered=True),
    }
    kinds = draw(st.lists(st.sampled_from(list(makers)), min_size=1, max_size=5))
    x = pd.DataFrame({f"{kind}{place}": makers[kind]() for place, kind in enumerate(kinds)})
    y = pd.Categorical(rng.permutation(rows) % count) if count else rng.normal(size=rows)
    set_seed(draw(st.integers(0, 999)))
    rf = randomForest(
        x,
        y,
        ntree=draw(st.integers(1, 6)),
        mtry=draw(st.integers(1, len(kinds))),
        nodesize=draw(st.integers(0, 8)),
        maxnodes=draw(st.none() | st.integers(2, 12)),
        replace=draw(st.booleans()),
        weights=rng.uniform(0.5, 2, rows) if draw(st.booleans()) else None,
        importance=draw(st.booleans()),
        proximity=draw(st.booleans()),
        keep_inbag=True,
        random_state=None if draw(seeded) else draw(st.integers(0, 999)),
    )
    set_seed(None)
    return rf, x


@quick
@given(forests(classes=st.sampled_from([2, 3, 7])))
def test_votes_sum_to_one(forest):
    rf, x = forest
    np.testing.assert_allclose(predict(rf, x, type="prob").sum(axis=1), 1, rtol=1e-12)
    np.testing.assert_allclose(rf.votes.sum(axis=1), rf.oob_times > 0, rtol=1e-12)


@quick
@given(forests())
def test_leaves_partition_the_bag(forest):
    rf, x = forest
    trees, leaves = rf._fitted[KeptTrees].trees, predict(rf, x, nodes=True).nodes.to_numpy() - 1
    for tree in range(rf.ntree):
        nodes = slice(trees.starts[tree], trees.starts[tree + 1])
        held = np.where(trees.nodes["column"][nodes] == LEAF, trees.n_node_samples[nodes], 0)
        assert held.sum() == rf.inbag[:, tree].sum()
        # R's regression trees can put a row in the wrong leaf, so only their total holds.
        if (rf.engine, rf.type) != ("R", "regression"):
            assert (np.bincount(leaves[:, tree], rf.inbag[:, tree], len(held)) == held).all()


@quick
@given(forests(), st.data())
def test_a_prediction_ignores_its_neighbours_and_the_column_order(forest, data):
    rf, x = forest
    rows = data.draw(st.lists(st.integers(0, len(x) - 1), min_size=1, max_size=20))
    columns = data.draw(st.permutations(list(x)))
    assert_same_value(predict(rf, x.iloc[rows][columns]), predict(rf, x).iloc[rows], "predict")


@quick
@given(forests())
def test_a_round_trip_changes_nothing(forest):
    rf, x = forest
    loaded = pickle.loads(pickle.dumps(rf))
    assert_same_forest(loaded, rf)
    assert_same_value(predict(loaded, x), predict(rf, x), "predict")
    assert str(loaded) == str(rf)
