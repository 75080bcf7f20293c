"""Where the parallel engine's defaults make a better model than R's method does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from pyrandomforest import importance, randomForest
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of
from pyrandomforest.sklearn import RandomForestClassifier
from tests.trees.reference import mixed_table


def test_a_node_whose_drawn_column_is_constant_draws_another():
    rng = np.random.default_rng(1)
    x = pd.DataFrame({"x": rng.uniform(0, 10, 2000), "flag": rng.integers(0, 2, 2000)})
    assert randomForest(x, np.sin(2 * x.x), ntree=30, random_state=1).rsq[-1] > 0.99


def test_a_noise_factor_of_300_levels_does_little_harm():
    rng = np.random.default_rng(1)
    u = rng.random((10, 4000))
    y = 10 * np.sin(np.pi * u[0] * u[1]) + 20 * (u[2] - 0.5) ** 2 + 10 * u[3] + 5 * u[4]
    y += rng.normal(size=4000)
    plain = pd.DataFrame(u.T).add_prefix("x")
    noisy = plain.assign(noise=pd.Categorical(rng.permutation(4000) % 300))
    errors = []
    for x in (plain, noisy):
        test = {"xtest": x[3000:], "ytest": y[3000:]}
        rf = randomForest(x[:3000], y[:3000], ntree=50, importance=True, random_state=1, **test)
        errors.append(rf.test.mse[-1])
    assert errors[1] < 1.5 * errors[0]  # A search of sets at every node triples it.
    assert rf.mse[-1] == pytest.approx(errors[1], rel=0.2)  # The order is from the bag alone.
    assert importance(rf).idxmax().tolist() == ["x3", "x3"]


def test_only_a_leaf_of_several_classes_holds_shares():
    table = mixed_table(120, 1, 2, n_levels=6)
    x = table[["a"]].assign(other=np.arange(120))
    pure, mixed = (
        RandomForestClassifier(ntree=20, nodesize=size, random_state=1).fit(x, table.y)
        for size in (1, 30)
    )
    assert kept_trees(forest_of(pure)).leaf_vectors.nbytes == 0
    shares = kept_trees(forest_of(mixed)).leaf_vectors
    assert len(shares) > 0
    assert (shares.max(axis=1) < 1).all()
    assert (mixed.predict(x) == mixed.classes_[mixed.predict_proba(x).argmax(axis=1)]).all()


def test_cross_validation_survives_a_label_that_one_fold_alone_has():
    table = mixed_table(120, 1, 2, n_levels=6)
    x = table[["a", "b"]].assign(title=["Dona", *["Mr", "Mrs"] * 59, "Mr"])
    with pytest.warns(UserWarning, match="'Dona' in 'title'"):
        scores = cross_val_score(RandomForestClassifier(ntree=50, random_state=1), x, table.y, cv=3)
    assert scores.min() > 0.5
