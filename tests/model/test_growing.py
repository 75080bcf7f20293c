"""`combine` and `grow`, against one fit of all the trees."""

import copy
import dataclasses
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pyrandomforest import (
    RandomForest,
    combine,
    getTree,
    grow,
    predict,
    randomForest,
    set_seed,
    train,
    trainControl,
)
from pyrandomforest.engine.fit import Execution, add_trees
from tests.forests import KINDS, assert_same_forest, forest_of, table_for
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

CURVES = ("mse", "rsq", "err_rate")


def next_trees(rf, how_many):
    """The trees that follow a forest's in its numbering, as a forest of their own."""
    more = dataclasses.replace(rf._fitted, n_trees=0, results={})
    for kind in rf._fitted.results:
        more.put(kind.start(more))
    add_trees(more, how_many, Execution(more.runs[0].seed, 1))
    more.runs = more.runs[1:]
    return RandomForest(more)


def pickled(rf):
    return pickle.loads(pickle.dumps(rf))


@pytest.mark.parametrize("kind", KINDS)
def test_a_grown_forest_is_exactly_a_longer_fit(kind):
    short = forest_of(kind, 8, random_state=1)
    assert_same_forest(grow(grow(short, 5), 7), forest_of(kind, 20, random_state=1))
    assert_same_forest(short, forest_of(kind, 8, random_state=1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_forest_grows_once_it_has_its_rows_again(kind):
    short, table = pickled(forest_of(kind, 8, random_state=1)), table_for(kind)
    with pytest.raises(ValueError, match="data="):
        grow(short, 12)
    with pytest.raises(ValueError, match="does not hold the rows"):
        grow(short, 12, data=table[::-1].reset_index(drop=True))
    xtest = None if short.test is None else table.iloc[::4]
    assert_same_forest(grow(short, 12, table, xtest), forest_of(kind, 20, random_state=1))


def test_grow_finds_the_rows_that_subset_and_na_action_chose():
    table = mixed_table(90, 1).assign(a=lambda t: t.a.mask(t.b == 2), w=lambda t: t.b + 1)
    for na_action in ("na_omit", "na_roughfix"):
        settings = {"subset": np.arange(70)[::-1], "na_action": na_action, "weights": "w"}
        short, long = (
            randomForest("y ~ .", table, ntree=n, random_state=1, **settings) for n in (5, 9)
        )
        assert_same_forest(grow(pickled(short), 4, data=table), long)


def test_grow_without_xtest_says_that_it_drops_the_test_results():
    short = pickled(forest_of("regression", 8, random_state=1))
    with pytest.warns(UserWarning, match="pass xtest"):
        assert grow(short, 2, table_for("regression")).test is None


@pytest.mark.parametrize("kind", KINDS)
def test_combined_forests_have_the_figures_of_one_fit(kind):
    first, whole = forest_of(kind, 8, random_state=1), forest_of(kind, 20, random_state=1)
    parts = first, next_trees(first, 12)
    has_curve = kind != "no trees"
    assert_same_forest(combine(*parts), whole, rtol=1e-10, but=() if has_curve else CURVES)

    loaded = combine(*map(pickled, parts))
    assert_same_forest(loaded, whole, rtol=1e-10, but=CURVES)
    for name in CURVES:
        if whole[name] is not None:
            known = [*range(8), 19]
            assert_allclose(np.asarray(loaded[name])[known], np.asarray(whole[name])[known])
            assert np.isnan(np.asarray(loaded[name])[8:19]).all()
    if whole.test and has_curve:
        table = table_for(kind)
        assert_same_forest(combine(loaded, data=table, xtest=table.iloc[::4]), whole, rtol=1e-10)


@pytest.mark.parametrize("keep_rows", [True, False])
def test_parts_in_another_order_of_columns_levels_and_classes_are_aligned(keep_rows):
    table = mixed_table(140, 1, classes=3)
    other = table[["h", "b", "y", "g", "a"]].copy()
    for name in "ghy":
        other[name] = other[name].cat.reorder_categories(np.roll(other[name].cat.categories, 1))
    settings = {"ntree": 9, "localImp": True, "norm_votes": False}
    one = randomForest("y ~ .", table, random_state=1, **settings)
    two = randomForest("y ~ .", other, random_state=2, **settings)
    both = combine(one, two) if keep_rows else combine(pickled(one), pickled(two))

    def total(part):
        return (part(one) + part(two)).reindex_like(part(one))

    for part in (
        lambda rf: rf.votes,
        lambda rf: predict(rf, table, type="vote", norm_votes=False),
        lambda rf: rf.importance * rf.ntree,
        lambda rf: rf.localImportance.fillna(0) * rf.oob_times,
    ):
        pd.testing.assert_frame_equal(part(both), total(part), rtol=1e-12)


@pytest.mark.parametrize("seeded", [True, False])
def test_forests_that_repeat_trees_are_refused(seeded):
    def fit(ntree):
        set_seed(1)
        return forest_of("classification", ntree, random_state=None if seeded else 1)

    for other in (fit(5), pickled(fit(9)), grow(fit(5), 2), copy.copy(fit(5))):
        with pytest.raises(ValueError, match="repeat the same trees"):
            combine(fit(5), other)


def test_terms_with_different_stored_constants_are_refused():
    parts = [randomForest("y ~ scale(a)", mixed_table(80, seed), ntree=3) for seed in (1, 2)]
    with pytest.raises(ValueError, match=r"scale\(a\)"):
        combine(*parts)


def test_forests_from_joblib_workers_combine():
    table = mixed_table(90, 1, classes=2)
    calls = [joblib.delayed(randomForest)("y ~ .", table, ntree=15, random_state=k) for k in (1, 2)]
    remote = joblib.Parallel(n_jobs=2)(calls)
    local = [function(*args, **kwargs) for function, args, kwargs in calls]
    assert_same_forest(combine(*remote, data=table), combine(*local))


def trained(formula, seed=1, **settings):
    settings |= {"tuneGrid": [1], "trControl": trainControl("none"), "random_state": seed}
    return train(formula, mixed_table(80, 1), ntree=5, **settings)


def test_a_fit_with_preprocessing_does_not_stand_for_its_forest():
    fit, plain = trained("y ~ a + b", preProcess=["center", "scale"]), trained("y ~ a + b", 2)
    for use in (lambda: grow(fit, 2), lambda: combine(plain, fit), lambda: getTree(fit)):
        with pytest.raises(ValueError, match=r"preprocesses its columns.*fit\.finalModel"):
            use()
    assert grow(fit.finalModel, 2).ntree == 7


@pytest.mark.parametrize("formula", ["y ~ a + g", "y ~ a + exp(b)", "y ~ a * b"])
def test_a_fit_that_makes_its_own_columns_is_not_grown_or_combined(formula):
    fit = trained(formula)
    for use in (lambda: grow(fit, 2), lambda: combine(fit, trained(formula, 2))):
        with pytest.raises(ValueError, match=r"makes the columns.*fit\.coefnames"):
            use()


def test_a_fit_on_the_tables_own_columns_grows_as_its_forest_does():
    fit, table = trained("y ~ a + b"), mixed_table(20, 2)
    assert grow(fit, 2).predict(table).equals(grow(fit.finalModel, 2).predict(table))
