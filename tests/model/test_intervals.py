"""Prediction intervals, against a slow reference and fresh rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from pyrandomforest.model.base import model_of
from tests.engine.test_clusters import subjects
from tests.interop.serving import feeds
from tests.test_every_model import DATA, KINDS, NEW

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ASKED = {"interval": "prediction", "level": 0.8}


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((n_rows, 3)), columns=list("abc"))
    return x.assign(y=1e6 + 5 * x.a + x.b * rng.exponential(size=n_rows))


def test_the_limits_are_those_of_the_method():
    data, new = table(199, 1), table(5, 2)
    rf = prf.randomForest("y ~ .", data, ntree=60, keep_inbag=True, random_state=1)
    trees = rf.predict(data, predict_all=True).individual.where(np.asarray(rf.inbag) == 0)
    offset = trees.std(axis=1).mean() / 4
    scaled = np.sort((data.y - trees.mean(axis=1)) / (trees.std(axis=1) + offset))
    scale = rf.predict(new, predict_all=True).individual.std(axis=1) + offset
    found = rf.predict(new, **ASKED)
    assert_array_equal(found.fit, rf.predict(new))
    assert_allclose(found.lwr - found.fit, scaled[19] * scale, rtol=1e-6)
    assert_allclose(found.upr - found.fit, scaled[179] * scale, rtol=1e-6)


@pytest.mark.parametrize("fit", [prf.randomForest, prf.ranger, prf.autoForest])
def test_they_cover_new_rows(fit):
    new = table(5000, 0)
    found = prf.predict(fit("y ~ .", table(3000, 1), random_state=1), new, **ASKED)
    assert 0.08 < np.mean(new.y < found.lwr) < 0.12
    assert 0.08 < np.mean(new.y > found.upr) < 0.12


@pytest.mark.parametrize(
    "kind",
    [
        *("randomForest", "randomForest, corrected", "ranger", "autoForest", "train, rf"),
        *("workflow", "regressor", "auto regressor"),
    ],
)
def test_files_maps_dask_and_onnx_give_the_same(kind, tmp_path):
    xarray, dask = pytest.importorskip("xarray"), pytest.importorskip("dask.dataframe")
    model = KINDS[kind].fit(1, tmp_path)
    prf.save(model, tmp_path / "slim.npz", keep_rows=False)
    expected = prf.predict(model, NEW, **ASKED)
    assert (expected.lwr < expected.upr).all()
    for other in prf.load(tmp_path / "slim.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(prf.predict(other, NEW, **ASKED), expected)
    bands = {name: (("row", "x"), np.asarray(NEW[name]).reshape(3, 4)) for name in NEW}
    cells = prf.predict(model, xarray.Dataset(bands), **ASKED)
    assert_array_equal(cells.to_numpy().reshape(3, 12).T, expected)
    lazy = prf.predict(model, dask.from_pandas(NEW, 2), **ASKED)
    assert_array_equal(lazy.compute(scheduler="sync"), expected)
    prf.to_onnx(model, path := str(tmp_path / "a.onnx"), **ASKED)
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    assert_allclose(np.transpose(session.run(None, feeds(session, NEW))), expected, rtol=1e-7)


def test_a_grown_forest_has_the_intervals_of_one_fit():
    small, whole = (prf.randomForest("y ~ a + b", DATA, ntree=n, random_state=1) for n in (20, 40))
    small.predict(NEW, **ASKED)
    assert prf.grow(small, 20).predict(NEW, **ASKED).equals(whole.predict(NEW, **ASKED))
    assert model_of(small).forest.residuals.n_trees == 20


@pytest.mark.parametrize(
    ("kind", "level", "message"),
    [
        ("randomForest", 0.99, "at least 199 rows"),
        ("randomForest", 90, "between 0 and 1"),
        ("randomForest, classes", 0.8, "for a regression"),
        ("ranger, survival", 0.8, "for a regression"),
        ("ranger from R", 0.8, "needs a new fit"),
        ("gbm", 0.8, "random forest"),
    ],
)
def test_what_has_no_interval(kind, level, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        prf.predict(KINDS[kind].fit(1, tmp_path), NEW, interval="prediction", level=level)


def test_with_clusters_they_cover_new_subjects_and_count_those():
    rf, new = (
        prf.ranger("y ~ .", subjects(1, 300), 100, clusters="who", random_state=1),
        subjects(2, 999),
    )
    found = rf.predict(new, **ASKED)
    assert 0.75 < new.y.between(found.lwr, found.upr).mean() < 0.85
    with pytest.raises(ValueError, match="at least 19 clusters"):
        prf.ranger("y ~ .", subjects(1, 18), 50, clusters="who").predict(
            new, interval="prediction", level=0.9
        )


def test_rows_of_no_weight_do_not_widen_them():
    data, new = table(2000, 1), table(2000, 2)
    data.loc[::2, "y"] += 50
    found = prf.randomForest(
        "y ~ .", data, ntree=500, weights=data.index % 2, random_state=1
    ).predict(new, **ASKED)
    assert 0.76 < new.y.between(found.lwr, found.upr).mean() < 0.84
