"""Quantiles, against Meinshausen's definition."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import Ranger, load, load_dataset, ranger, save
from pyrandomforest.sklearn import RandomForestRegressor
from pyrandomforest.trees.quantiles import _LARGE_LEAF

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

TABLE = load_dataset("Carseats").head(120)
TABLE = TABLE.assign(Price=TABLE.Price.mask(TABLE.Age > 70))
X, Y, NEW = TABLE.drop(columns="Sales"), TABLE.Sales.to_numpy(), TABLE[::3].assign(Income=60)
WANTED = [0.9, 0, 0.25, 0.5, 1]
WEIGHTS = {
    "none": None,
    "zero or one": np.arange(120) % 2,
    "unequal": np.arange(120) % 4 * 2.5,
    "huge": (1 + np.arange(120) % 3) * 1e300,
    "a predictor": TABLE.Advertising.to_numpy(float),
}


def fitted(**settings):
    return ranger("Sales ~ .", TABLE, 8, quantreg=True, keep_inbag=True, seed=1, **settings)


def leaves(fit, data):
    return fit.predict(data, type="terminalNodes").predictions.to_numpy()


def slow_quantiles(trained, reached, weights, y=Y):
    """Return one row's quantiles. `trained` and `weights` are `(n_rows, n_trees)`."""
    shared = (trained == reached) * weights
    shares = (shared / np.where(shared.any(axis=0), shared.sum(axis=0), 1)).sum(axis=1)
    order = np.argsort(y)[shares[np.argsort(y)] > 0]
    if not len(order):
        return [np.nan] * len(WANTED)
    cumulative = np.cumsum(shares[order]) / shares.sum()
    return [y[order][np.argmax(cumulative >= each - 1e-11)] for each in WANTED]


def assert_meinshausens(fit, weights):
    trained, weights = leaves(fit, TABLE), np.broadcast_to(weights, (120, 8))
    for n in (8, 3):
        slow = [slow_quantiles(trained[:, :n], r, weights[:, :n]) for r in leaves(fit, NEW)[:, :n]]
        found = fit.predict(NEW, num_trees=n, type="quantiles", quantiles=WANTED)
        assert_array_equal(found.predictions, slow)
    others, oob = ~np.eye(120, dtype=bool)[:, :, None] * weights, fit.inbag_counts.T == 0
    slow = [slow_quantiles(trained, trained[i], others[i] * oob[i]) for i in range(120)]
    assert_array_equal(fit.predict(type="quantiles", quantiles=WANTED).predictions, slow)


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_a_leafs_rows_share_it_by_their_case_weights(weights, tmp_path):
    fit = fitted(case_weights=weights)
    save(fit, tmp_path / "fit.npz")
    for each in (fit, load(tmp_path / "fit.npz")):
        assert_meinshausens(each, 1 if weights is None else weights[:, None])


@pytest.mark.parametrize("name", ["unequal", "a predictor"])
def test_a_file_of_version_2_has_quantiles_by_the_weights_that_it_holds(name):
    weights = WEIGHTS[name]
    state = fitted(case_weights=weights)._state()
    del state.arrays["leaf_weights"]
    state.put("counted_rows", weights > 0)
    old = Ranger._unpickle(state.header | {"version": 2}, state.arrays)
    assert_meinshausens(old, (weights if name == "unequal" else weights > 0)[:, None])


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_an_estimators_quantiles_follow_sample_weight(weights):
    model = RandomForestRegressor(8, store_rows=True, random_state=1).fit(X, Y, weights)
    trained, column = model.apply(X), 1 if weights is None else weights[:, None]
    slow = [slow_quantiles(trained, row, column) for row in model.apply(NEW[X.columns])]
    for each in (pickle.loads(pickle.dumps(model)), model):
        assert_array_equal(each.predict_quantiles(NEW[X.columns], WANTED), slow)


def test_a_vanishing_weight_leaves_the_quantiles_to_the_other_rows():
    def medians(least):
        fit = fitted(case_weights=np.where(np.arange(120) % 2, 1e300, least))
        return fit.predict(TABLE, type="quantiles", quantiles=0.5).predictions

    assert_array_equal(medians(1e-300), medians(0))


def test_a_leaf_of_a_given_bag_holds_only_the_rows_that_it_drew():
    bags = np.random.default_rng(1).poisson(1, (8, 120))
    fit = fitted(inbag=list(bags))
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert_meinshausens(each, bags.T > 0)


def test_bags_of_whole_subjects_give_out_of_bag_quantiles_no_skill_on_noise():
    rng, subject = np.random.default_rng(0), np.arange(400) // 10
    table = pd.DataFrame(rng.normal(size=(40, 31))[subject]).add_prefix("x")
    bags = [np.bincount(rng.integers(0, 40, 40), minlength=40)[subject] for _ in range(200)]
    fit = ranger("x0 ~ .", table, 200, inbag=bags, quantreg=True, seed=1)
    medians = fit.predict(type="quantiles", quantiles=0.5).predictions.iloc[:, 0]
    assert medians.corr(table.x0) < 2 / np.sqrt(40)
    assert not (medians == table.x0).any()


@pytest.mark.parametrize("rows", ["equal", "weights", "one heavy row", "bags"])
@pytest.mark.parametrize("kind", ["mostly zero", "shallow", "large nodes"])
def test_large_leaves_give_the_same_quantiles(kind, rows):
    n, rng = 2049, np.random.default_rng(1)
    x = pd.DataFrame(rng.random((n, 3))).add_prefix("x")
    y = (x.x0 + rng.normal(size=n) / 20).to_numpy()
    y = np.where(x.x0 + x.x1 / 9 > 0.8, y - 0.9, 0) if kind == "mostly zero" else y
    settings = {"shallow": {"max_depth": 2}, "large nodes": {"min_node_size": 500}}.get(kind, {})
    weights = np.ones((n, 6))
    if rows == "bags":
        settings["inbag"] = list(rng.poisson(1, (6, n)))
        weights *= np.transpose(settings["inbag"]) > 0
    elif rows != "equal":
        settings["case_weights"] = rng.integers(0, 4, n) * rng.random(n)
        settings["case_weights"][0] = 1 if rows == "weights" else 900
        weights *= settings["case_weights"][:, None]
    fit = ranger(x=x, y=y, num_trees=6, quantreg=True, keep_inbag=True, random_state=1, **settings)
    trained, oob, some = leaves(fit, x), fit.inbag_counts.T == 0, range(0, n, 8)
    assert np.bincount(trained[weights[:, 0] > 0, 0]).max() > _LARGE_LEAF * len(WANTED)

    found = fit.predict(x[::8], type="quantiles", quantiles=WANTED).predictions
    assert_array_equal(found, [slow_quantiles(trained, trained[i], weights, y) for i in some])
    others = (weights * oob[i] * (np.arange(n) != i)[:, None] for i in some)
    slow = [slow_quantiles(trained, trained[i], w, y) for i, w in zip(some, others, strict=True)]
    assert_array_equal(fit.predict(type="quantiles", quantiles=WANTED).predictions[::8], slow)
