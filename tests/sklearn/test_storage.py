"""`save`, `load` and pickles of the scikit-learn estimators."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from pyrandomforest import grow, load, load_dataset, save, saveRDS
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.pages import ROOT

TABLE = load_dataset("Carseats").head(80)
X, HIGH = TABLE.drop(columns="Sales"), (TABLE.Sales > 8).to_numpy()
WORDS = np.where(HIGH, "high", "low")


@pytest.mark.parametrize("x", [X, X[["Price", "Age"]].to_numpy()], ids=["frame", "array"])
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (RandomForestRegressor(corr_bias=True, nodesize=np.int64(3)), TABLE.Sales),
        (RandomForestClassifier(classwt={"high": 2, "low": 1}), WORDS),
        (RandomForestClassifier(cutoff=[0.2, 0.8]), pd.Series(WORDS, dtype="category")),
        (RandomForestClassifier(), HIGH),
        (RandomForestClassifier(sampsize={3: 9, 7: 20}), np.where(HIGH, 3, 7).astype("int16")),
    ],
)
def test_an_estimator_comes_back_as_itself(estimator, x, y, tmp_path):
    fitted = clone(estimator).set_params(ntree=25, random_state=1).fit(x, y)
    save(fitted, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(fitted)
    assert vars(loaded).keys() == vars(fitted).keys()
    for name in vars(fitted).keys() - {"forest_"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(fitted, name), name)
    for model in (loaded, clone(loaded).fit(x, y)):
        np.testing.assert_array_equal(model.predict(x), fitted.predict(x), strict=True)


def test_a_generator_is_not_stored_as_the_random_state(tmp_path):
    fitted = RandomForestRegressor(25, random_state=np.random.RandomState(0)).fit(X, TABLE.Sales)
    save(fitted, tmp_path / "model")
    assert load(tmp_path / "model").random_state is None


def test_an_estimator_must_be_fitted_to_be_saved(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        save(RandomForestRegressor(), tmp_path / "model")


def _with_skops(model, path):
    skops = pytest.importorskip("skops.io")
    skops.dump(model, path)
    return skops.load(path, trusted=skops.get_untrusted_types(file=path))


ROUND_TRIPS = {
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
    "joblib": lambda model, path: joblib.load(joblib.dump(model, path)[0]),
    "skops": _with_skops,
    "save": lambda model, path: save(model, path) or load(path),
}
PATIENTS = X.set_axis([f"patient-{row}" for row in range(80)])


def regressor(**settings):
    return RandomForestRegressor(25, random_state=1, **settings).fit(PATIENTS, TABLE.Sales)


@pytest.mark.parametrize("store_rows", [False, True])
@pytest.mark.parametrize("way", ROUND_TRIPS)
def test_the_rows_labels_are_stored_only_on_request(way, store_rows, tmp_path):
    classifier = RandomForestClassifier(25, store_rows=store_rows, random_state=1)
    for model in (regressor(store_rows=store_rows), classifier.fit(PATIENTS, WORDS)):
        loaded = ROUND_TRIPS[way](model, tmp_path / "model")
        labels = PATIENTS.index if store_rows else range(80)
        assert loaded.forest_.predicted.index.tolist() == list(labels)
        assert model.forest_.predicted.index.equals(PATIENTS.index)
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("way", ROUND_TRIPS)
def test_the_rows_leaves_are_stored_only_on_request(way, tmp_path):
    model, path = regressor(), tmp_path / "model"
    expected = model.predict_quantiles(X)
    with pytest.raises(ValueError, match="store_rows=True"):
        ROUND_TRIPS[way](model, path).predict_quantiles(X)
    for asked in (model.set_params(store_rows=True), regressor(store_rows=True)):
        twice = ROUND_TRIPS[way](ROUND_TRIPS[way](asked, path), path)
        np.testing.assert_array_equal(twice.predict_quantiles(X), expected)


def test_predicting_quantiles_adds_nothing_to_a_pickle():
    def pickles():
        return [pickle.dumps(each) for each in (model, model.forest_, grow(model, 2))]

    model = regressor()
    before = pickles()
    model.predict_quantiles(X)
    assert pickles() == before
    assert b"patient" not in before[0]


def test_a_file_without_the_rows_overrules_store_rows(tmp_path):
    save(regressor(store_rows=True), tmp_path / "model", keep_rows=False)
    with pytest.raises(ValueError, match="keep_rows=False"):
        load(tmp_path / "model").predict_quantiles(X)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_the_rows(duplicate):
    model = regressor()
    twin = duplicate(model)
    assert twin.forest_.predicted.index.equals(PATIENTS.index)
    np.testing.assert_array_equal(twin.predict_quantiles(X), model.predict_quantiles(X))


def test_an_older_pickle_with_leaves_still_gives_quantiles():
    old = pickle.loads((ROOT / "tests" / "sklearn" / "version-2-regressor.pickle").read_bytes())
    x, y = np.arange(30.0)[:, None], np.arange(30.0) * 7 % 30
    by_leaf = pd.Series(y).groupby(old.apply(x)[:, 0])
    expected = by_leaf.transform(lambda own: np.quantile(own, 0.3, method="inverted_cdf"))
    np.testing.assert_array_equal(old.predict_quantiles(x, 0.3), expected)


def test_a_file_for_r_has_no_row_labels_either(tmp_path):
    x = pd.DataFrame({"a": np.arange(20.0)}, [f"patient-{row}" for row in range(20)])
    model = RandomForestRegressor(30, random_state=1).fit(x, x.a.to_numpy() % 7)
    for store_rows in (False, True):
        saveRDS(model.set_params(store_rows=store_rows), tmp_path / "m.rds", compress=False)
        assert (b"patient-17" in (tmp_path / "m.rds").read_bytes()) == store_rows
