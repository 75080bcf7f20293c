"""Bags of whole clusters, and the figures that must respect them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pyrandomforest as prf
from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.clusters import shuffled_rows
from pyrandomforest.rbase.random import Stream
from pyrandomforest.sklearn import AutoForestRegressor, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def subjects(seed, count=40):
    """Each subject has its own level, which its own traits give away but do not explain."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(count), rng.integers(3, 15, count)))
    traits, level = rng.normal(size=(count, 3))[who], rng.normal(size=count)[who]
    table = pd.DataFrame(traits).add_prefix("x").assign(who=[f"s{k}" for k in who])
    return table.assign(y=level + rng.normal(0, 0.1, len(who)))


DATA = subjects(1)
CLASSES = DATA.assign(y=pd.Categorical(DATA.y > 0))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replace": False},
        {"sampsize": 40},
        {"weights": np.arange(len(DATA)) % 3},
        {"sampsize": [30, 30]},
        {"sampsize": [60, 60], "replace": False},
    ],
)
def test_a_row_is_out_of_bag_just_when_its_whole_cluster_is(options):
    rf = prf.randomForest(
        "y ~ .", CLASSES, ntree=30, clusters="who", keep_inbag=True, random_state=1, **options
    )
    drawn = pd.DataFrame(np.asarray(rf.inbag)).groupby(DATA.who)
    assert_array_equal(rf._fitted[OutOfBag].oob_mask(range(30)).T, drawn.transform("max") == 0)
    assert (rf.oob_times > 0).all()
    if "weights" in options:
        assert not np.asarray(rf.inbag)[::3].any()
    elif np.size(options.get("sampsize")) == 1:
        assert (drawn.nunique() == 1).all(axis=None)


FITS = {
    "randomForest": lambda d, **k: prf.randomForest("y ~ .", d, ntree=60, **k).rsq[-1],
    "ranger": lambda d, **k: prf.ranger("y ~ .", d, 60, **k).r_squared,
    "autoForest": lambda d, **k: prf.autoForest("y ~ .", d, **k).r_squared,
    "rfcv": lambda d, **k: 1 - prf.rfcv("y ~ .", d, ntree=30, **k).error_cv.iloc[0] / d.y.var(),
    "estimator": lambda d, clusters, **k: (
        RandomForestRegressor(60, **k).fit(d[["x0", "x1", "x2"]], d.y, groups=clusters).oob_score_
    ),
    "auto estimator": lambda d, clusters, **k: (
        AutoForestRegressor(**k).fit(d[["x0", "x1", "x2"]], d.y, groups=clusters).oob_score_
    ),
}


@pytest.mark.parametrize("kind", FITS)
def test_recognising_a_subject_is_no_skill(kind):
    def skill(table, by_subject):
        clusters = table.who if by_subject else None
        return FITS[kind](table.drop(columns="who"), clusters=clusters, random_state=1)

    assert skill(DATA, False) > 0.8
    assert np.mean([skill(subjects(seed), True) for seed in range(6)]) < 0.05


def test_the_named_column_is_no_predictor_and_a_loaded_forest_grows_the_same(tmp_path):
    def fit(n_trees):
        return prf.ranger("y ~ .", DATA, n_trees, clusters="who", quantreg=True, seed=1)

    prf.save(fit(20), tmp_path / "a.npz")
    grown, whole = prf.grow(prf.load(tmp_path / "a.npz"), 20, DATA), fit(40)
    assert (whole.engine, whole.forest.independent_variable_names) == (
        "parallel",
        ["x0", "x1", "x2"],
    )
    assert_array_equal(grown.predictions, whole.predictions)
    low, high = whole.predict(type="quantiles", quantiles=[0.1, 0.9]).predictions.T.to_numpy()
    assert np.mean(high - low) > 1  # A subject's own rows would give about 0.3.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": DATA.y > 0}, "only 2 clusters, and at least 3"),
        ({"clusters": DATA.who.where(DATA.index > 0)}, "clusters is missing in rows 0"),
        ({"clusters": "who", "weights": DATA.y**2, "replace": False}, "need replace=True"),
    ],
)
def test_clusters_that_cannot_be_drawn(options, message):
    with pytest.raises(ValueError, match=message):
        prf.randomForest("y ~ x0", DATA, ntree=2, **options)


def test_forests_combine_only_with_the_same_clusters():
    one, *others = (
        prf.randomForest("y ~ x0", DATA, ntree=9, clusters=each, random_state=seed)
        for seed, each in enumerate(["who", None, DATA.index % 9])
    )
    for other in others:
        with pytest.raises(ValueError, match="clusters"):
            prf.combine(one, other)


def test_a_lone_large_cluster_still_borrows_from_others():
    clusters = np.repeat(np.arange(8), [200, 60, 20, 5, 5, 5, 5, 5])
    lenders = [clusters[shuffled_rows(clusters, Stream(seed))[0]] for seed in range(100)]
    assert np.mean(np.equal(lenders, 0)) < 0.3


def test_clusters_that_repeat_a_predictor_are_not_saved(tmp_path):
    def fit(n_trees):
        return prf.randomForest("y ~ x0", DATA, ntree=n_trees, clusters="who", random_state=1)

    prf.save(fit(10), path := tmp_path / "a.npz")
    with np.load(path) as archive:
        assert "recipe.clusters" not in archive
    assert_array_equal(prf.grow(prf.load(path), 10, DATA).predicted, fit(20).predicted)


def test_train_and_rfe_need_folds_of_whole_clusters():
    folds, options = (
        prf.groupKFold(DATA.who, 3, random_state=1),
        {"clusters": DATA.who, "ntree": 20},
    )
    control = prf.trainControl("cv", index=folds)
    fit = prf.train("y ~ .", DATA, trControl=control, tuneLength=1, random_state=1, **options)
    assert fit.finalModel.importance.index.tolist() == ["x0", "x1", "x2"]
    assert fit.finalModel.rsq[-1] < 0.3
    for function in prf.train, prf.rfe:
        with pytest.raises(ValueError, match="divides a cluster"):
            function("y ~ .", DATA, **options)
