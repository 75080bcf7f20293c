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
    readRDS,
    saveRDS,
    set_seed,
    train,
    trainControl,
    treesize,
)
from pyrandomforest.engine.fit import Execution, add_trees
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.forests import KINDS, assert_same_forest, forest_of, table_for
from tests.interop.r_files import r_forests
from tests.trees.reference import mixed_table, with_missing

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


def trained(formula, seed=1, ntree=5, table=None, method="rf", **settings):
    grid = {"mtry": [1]}
    table = mixed_table(80, 1) if table is None else table
    if method == "ranger":
        grid |= {"splitrule": ["extratrees"], "min_node_size": [3]}
    size = {"ntree" if method == "rf" else "num_trees": ntree}
    settings = {"trControl": trainControl("none"), "random_state": seed, **size, **settings}
    return train(formula, table, method, tuneGrid=grid, **settings)


GAPPY = mixed_table(90, 1).assign(a=lambda t: t.a.mask(t.b == 2), w=lambda t: t.b + 1.0)
SCALED = {"preProcess": ["center", "scale"]}


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ a * b + g", {"na_action": "na_omit", "subset": np.arange(70)[::-1], **SCALED}),
        ("y ~ a + exp(b)", {"preProcess": ["medianImpute", "range"], "weights": "w"}),
        ("y ~ a + g", {"na_action": "na_roughfix", **SCALED}),
        ("y ~ a + g + w", {"method": "ranger", "weights": "w"}),
        ("factor(b > 3) ~ y + g", {"trControl": trainControl("none", sampling="down")}),
        ("factor(b > 3) ~ y + g", {"trControl": trainControl("none", sampling="up")}),
    ],
)
def test_a_grown_train_fit_is_a_longer_one_with_the_same_preprocessing(formula, settings):
    short, whole = (trained(formula, 1, n, GAPPY, **settings) for n in (5, 9))
    new = mixed_table(30, 2).assign(w=1.0)
    for grown in (grow(short, 4), grow(pickled(short), 4, data=GAPPY)):
        assert type(grown) is type(whole)
        assert predict(pickled(grown), new).equals(predict(whole, new))
        field = "predictions" if whole.method == "ranger" else "predicted"
        assert grown.finalModel[field].equals(whole.finalModel[field])


def test_train_fits_combine_if_they_preprocess_alike():
    formula, new = "y ~ a + g", mixed_table(30, 2)
    one, other = trained(formula, 1, 5, **SCALED), trained(formula, 2, 7, **SCALED)
    expected = (5 * predict(one, new) + 7 * predict(other, new)) / 12
    assert_allclose(predict(combine(one, pickled(other)), new), expected)
    elsewhere = trained(formula, 2, table=mixed_table(80, 3), **SCALED)
    for unlike in (elsewhere, trained(formula, 2), other.finalModel):
        with pytest.raises(ValueError, match="same formula and preprocessing"):
            combine(one, unlike)
    with pytest.raises(ValueError, match="same formula and preprocessing"):
        combine(*(trained("y ~ scale(a)", table=mixed_table(80, seed)) for seed in (1, 2)))
    with pytest.raises(ValueError, match=r"preprocesses its columns.*fit\.finalModel"):
        getTree(one)


def test_a_grown_train_fit_says_which_forests_were_resampled():
    fit = trained("y ~ a + b", trControl=trainControl("cv", 2))
    grown = pickled(grow(fit, 4))
    assert grown.results.equals(fit.results)
    note = str(grown).removeprefix(str(fit))
    assert "with 5 trees" in note
    assert "combined to 9." in note


def test_weights_that_repeat_a_rescaled_predictor_stay_out_of_a_grown_fit():
    table = GAPPY.dropna()
    grown = grow(trained("y ~ a + w", table=table, weights="w", **SCALED), 2)
    with pytest.raises(ValueError, match="repeat a predictor"):
        grow(pickled(grown), 2, data=table)
    fit = trained("y ~ a + w", table=table, method="ranger", weights="w", **SCALED)
    with pytest.raises(ValueError, match="repeat a predictor"):
        grow(fit, 2)


@pytest.mark.parametrize("classes", [0, 3])
def test_estimators_grow_and_combine_with_their_fitted_attributes(classes):
    table = with_missing(mixed_table(90, 1, classes), 2)
    X, y, weights = table.drop(columns="y"), table.y, np.arange(90) % 3 + 1.0
    kind = RandomForestClassifier if classes else RandomForestRegressor
    method = "predict_proba" if classes else "predict"
    by_row = "oob_decision_function_" if classes else "oob_prediction_"
    short, whole, other = (
        kind(n, random_state=seed, store_rows=True).fit(X, y, weights)
        for n, seed in ((5, 1), (12, 1), (7, 2))
    )
    for grown in (grow(short, 7), grow(pickled(short), 7, data=X)):
        assert grown.get_params() == whole.get_params()
        for name in ("feature_importances_", "oob_score_", by_row):
            np.testing.assert_array_equal(getattr(grown, name), getattr(whole, name))
        if not classes:
            np.testing.assert_array_equal(grown.predict_quantiles(X), whole.predict_quantiles(X))
    both = pickled(combine(pickled(short), pickled(other)))
    assert (short.ntree, both.ntree) == (5, 12)
    expected = (5 * getattr(short, method)(X) + 7 * getattr(other, method)(X)) / 12
    assert_allclose(getattr(both, method)(X), expected)
    if not classes:
        assert_allclose(both.predict_quantiles(X), combine(short, other).predict_quantiles(X))


@pytest.mark.parametrize("name", ["regression", "xy_classification", "excluded", "terms"])
@pytest.mark.filterwarnings("ignore:R's file lacks")
def test_a_forest_from_r_grows_on_its_table(name):
    theirs, rows = r_forests.read(name), r_forests.table(name="d")
    if name == "excluded":
        rows.loc[[1, 6], "a"] = np.nan
    with pytest.raises(ValueError, match="data="):
        grow(theirs, 5)
    with pytest.raises(ValueError, match="does not hold the rows"):
        grow(theirs, 5, data=rows[1:])
    grown = pickled(grow(pickled(grow(theirs, 5, data=rows)), 4, data=rows))
    new = r_forests.table()
    each = predict(grown, new, predict_all=True).individual
    assert each.shape[1] == theirs.ntree + 9
    assert each.iloc[:, : theirs.ntree].equals(predict(theirs, new, predict_all=True).individual)
    assert grown.oob_times.sum() > theirs.oob_times.sum()
    assert grown.y.equals(theirs.y)
    if name == "regression":
        each = predict(grown, rows, predict_all=True).individual
        assert_allclose(grown.predicted, each.where(np.asarray(grown.inbag) == 0).mean(axis=1))
        assert grown.mse[-1] == pytest.approx(((grown.predicted - rows.y) ** 2).mean())


def test_new_trees_have_the_settings_in_rs_call():
    rows = r_forests.table(name="d")
    grown = grow(r_forests.read("matrix"), 5, data=rows[["a", "b"]].to_numpy(float))
    assert treesize(grown).max() <= 6
    grown.call = "randomForest(x = x, y = y, nodes = size)"
    with pytest.raises(ValueError, match=r"lacks the value of its nodes.*combine"):
        grow(grown, 5, data=rows[["a", "b"]].to_numpy(float))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rs_forest_does_not_grow_on_values_that_r_would_have_refused(value):
    rows = r_forests.table(name="d")
    rows.loc[3, "a"] = value
    with pytest.raises(ValueError, match="missing or infinite values in 'a'"):
        grow(r_forests.read("regression"), 2, data=rows)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_named_vector_in_rs_call_goes_by_label(tmp_path):
    table = mixed_table(90, 1).assign(y=lambda t: np.where(t.y > t.y.median(), "p", "q"))
    saveRDS(randomForest("y ~ a + b", table, ntree=2, keep_inbag=True), tmp_path / "rf.rds")
    theirs = readRDS(tmp_path / "rf.rds")
    theirs.call = "randomForest(y ~ a + b, d, sampsize = c(q = 3, p = 11))"
    bag = pd.Series(grow(theirs, 1, data=table).inbag[:, -1])
    assert bag.groupby(table.y).sum().to_dict() == {"p": 11, "q": 3}
