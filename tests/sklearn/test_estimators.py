"""The estimators against scikit-learn's own checks and tools, and against `randomForest`."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from pyrandomforest import getTree, load_dataset, predict, randomForest, runif, set_seed
from pyrandomforest.sklearn import (
    AutoForestClassifier,
    AutoForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.forests import assert_same_forest
from tests.pages import ROOT

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(never out of bag|five or fewer|are constant|ever out of bag)"
)

BOTH = [RandomForestClassifier, RandomForestRegressor]
BY_DRAWING = "A weight is a row's chance of being drawn, which repeating the row changes too."


def expected_failures(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": BY_DRAWING,
        "check_sample_weight_equivalence_on_sparse_data": BY_DRAWING,
    }


@parametrize_with_checks(
    [kind(ntree=10, n_jobs=1) for kind in BOTH]
    + [kind(n_jobs=1) for kind in (AutoForestClassifier, AutoForestRegressor)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", BOTH)
def test_column_names_are_checked_as_scikit_learn_checks_them(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(ntree=10))


def carseats(kind):
    """Return numeric, categorical and text predictors, on an index with repeats."""
    table = load_dataset("Carseats").astype({"Urban": str}).set_axis(np.arange(400) // 2)
    sales = table.pop("Sales")
    if kind is RandomForestRegressor:
        return table, sales
    return table, (sales > 8).map({True: "high", False: "low"})


@pytest.mark.parametrize("kind", BOTH)
def test_the_forest_is_randomForests_with_its_defaults(kind):
    X, y = carseats(kind)
    weights = np.arange(400.0) % 3
    model = kind(ntree=40, importance=True, random_state=3).fit(X, y, sample_weight=weights)
    rf = randomForest(X, y, ntree=40, importance=True, weights=weights, random_state=3)
    assert_same_forest(model.forest_, rf, but=["trees"])
    assert all(getTree(model, k).iloc[:, :6].equals(getTree(rf, k)) for k in (1, 40))
    assert model.predict(X).tolist() == rf.predict(X).tolist()
    purity = rf.importance.iloc[:, -1]
    assert_allclose(model.feature_importances_, purity / purity.sum())
    assert model.feature_names_in_.tolist() == X.columns.tolist()
    assert model.forest_.call == f"{kind.__name__}(importance=True, ntree=40, random_state=3)"


def test_every_setting_of_randomForest_is_a_parameter():
    data = {"clusters"}  # `fit` takes them as `groups`.
    data |= {"x", "y", "xtest", "ytest", "weights", "formula", "data", "subset", "na_action"}
    settings = inspect.signature(randomForest).parameters.keys() - data - {"keep_forest", "client"}
    more = {"max_depth", "min_bucket", "splitrule", "class_weight", "store_rows"}
    assert {name for kind in BOTH for name in kind().get_params()} == settings | more


def test_out_of_bag_scores_are_scikit_learns_metrics():
    X, y = carseats(RandomForestRegressor)
    model = RandomForestRegressor(ntree=40, random_state=1).fit(X, y)
    assert model.oob_score_ == pytest.approx(r2_score(y, model.oob_prediction_))
    X, y = carseats(RandomForestClassifier)
    model = RandomForestClassifier(ntree=40, norm_votes=False, random_state=1).fit(X, y)
    voted = model.classes_[model.oob_decision_function_.argmax(axis=1)]
    assert model.oob_score_ == pytest.approx(accuracy_score(y, voted))
    assert_allclose(model.oob_decision_function_.sum(axis=1), 1)


@pytest.mark.parametrize("labels", [[10, 2], [True, False], ["a", "B"], [1.0, -1.0]])
def test_classes_are_sorted_and_keep_their_type(labels):
    X = np.repeat([[0.0], [1.0]], 20, axis=0)
    y = pd.Series(pd.Categorical(np.repeat(labels, 20), labels))
    model = RandomForestClassifier(ntree=20, random_state=1).fit(X, y)
    assert_array_equal(model.classes_, sorted(labels))
    assert [(v, type(v)) for v in model.predict([[0], [1]]).tolist()] == [
        (v, type(v)) for v in labels
    ]
    assert_array_equal(model.predict_proba([[0], [1]]), [[0, 1], [1, 0]])


def test_cutoff_by_label_moves_predict_but_not_the_probabilities():
    X, y = carseats(RandomForestClassifier)
    cutoff = {"low": 0.77, "high": 0.23}
    model = RandomForestClassifier(ntree=30, cutoff=cutoff, random_state=1).fit(X[::2], y[::2])
    shares = model.predict_proba(X)[:, 0]
    assert ((shares > 0.23) & (shares < 0.5)).any()
    assert_array_equal(model.predict(X) == "high", shares > 0.23)


def test_rs_stream_is_neither_used_nor_moved():
    X, y = carseats(RandomForestClassifier)
    set_seed(1)
    model = RandomForestClassifier(ntree=10).fit(X, y)
    model.predict(X)
    assert model.forest_.engine == "parallel"
    assert runif(1)[0] == pytest.approx(0.2655086631)


@pytest.mark.parametrize(
    "convert", [lambda X: X.to_numpy(), lambda X: X.to_numpy().tolist(), pl.from_pandas]
)
def test_text_is_a_factor_in_any_container(convert):
    X, y = carseats(RandomForestRegressor)
    X = X.astype({"ShelveLoc": str, "US": str})
    model = RandomForestRegressor(ntree=10, random_state=1)
    expected = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(convert(X), y).predict(convert(X)), expected)


def test_rows_are_paired_by_position():
    X, y = carseats(RandomForestRegressor)
    X, weights = X.reset_index(drop=True), np.arange(400.0)
    model = RandomForestRegressor(ntree=10, random_state=1)
    expected = model.fit(X, y.to_numpy(), weights).predict(X)
    backwards = X.index[::-1]
    model.fit(X, y.set_axis(backwards), pd.Series(weights, backwards))
    assert_array_equal(model.predict(X), expected)


def test_errors_name_the_cause():
    X, y = carseats(RandomForestRegressor)
    model = RandomForestRegressor(ntree=10).fit(X, y)
    with pytest.raises(ValueError, match=r"infinite values .* 'Age'"):
        model.predict(X.assign(Age=np.inf))
    with pytest.raises(ValueError, match="use a classifier"):
        model.fit(X.drop(columns="Urban"), X.Urban)
    with pytest.raises(TypeError, match="strata must be the name of a column"):
        model.set_params(strata=X.US).fit(X, y)


def test_a_pickle_predicts_without_holding_the_training_predictors():
    X, y = carseats(RandomForestRegressor)
    X["Price"] += np.random.default_rng(1).random(400)
    model = RandomForestRegressor(ntree=10, random_state=1).fit(X, y)
    stored = pickle.dumps(model)
    assert not any(value.tobytes() in stored for value in X.Price.to_numpy())
    assert_array_equal(pickle.loads(stored).predict(X), model.predict(X))


def test_a_pipeline_with_sparse_output():
    X, y = carseats(RandomForestClassifier)
    X["Price"] = X.Price.mask(X.Age > 75)
    prepare = make_column_transformer(
        (OneHotEncoder(), ["ShelveLoc"]), (SimpleImputer(), ["Price"]), sparse_threshold=1
    )
    forest = RandomForestClassifier(ntree=20, random_state=1)
    shares = make_pipeline(prepare, forest).fit(X, y).predict_proba(X)
    dense = prepare.transform(X).toarray()
    assert_array_equal(shares, clone(forest).fit(dense, y).predict_proba(dense))


def test_a_grid_search_on_two_processes_scores_as_a_loop_does():
    X, y = carseats(RandomForestRegressor)
    folds = KFold(2)
    model = RandomForestRegressor(ntree=20, random_state=1)
    search = GridSearchCV(model, {"mtry": [1, 6]}, cv=folds, n_jobs=2).fit(X, y)

    def score(mtry, train, test):
        rf = randomForest(X.iloc[train], y.iloc[train], ntree=20, mtry=mtry, random_state=1)
        return r2_score(y.iloc[test], rf.predict(X.iloc[test]))

    expected = [np.mean([score(mtry, *fold) for fold in folds.split(X)]) for mtry in (1, 6)]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert search.best_estimator_.forest_.mtry == 6


def test_permutation_importance_finds_what_drives_sales():
    X, y = carseats(RandomForestRegressor)
    model = RandomForestRegressor(ntree=40, random_state=1).fit(X[::2], y[::2])
    found = permutation_importance(model, X[1::2], y[1::2], n_repeats=2, random_state=1)
    assert set(X.columns[found.importances_mean.argsort()[-2:]]) == {"Price", "ShelveLoc"}


def test_numbered_columns_go_by_position():
    a = np.random.default_rng(0).random((200, 3))
    X, y = pd.DataFrame(a)[[2, 0, 1]], 10 * a[:, 2]
    model = RandomForestRegressor(ntree=30, random_state=1).fit(X, y)
    assert model.score(X.to_numpy(), y) > 0.9
    assert_array_equal(model.predict(pd.DataFrame(X.to_numpy())), model.predict(X))


@pytest.mark.parametrize("mtry", [1.0, 0.5, np.float32(0.25)])
@pytest.mark.parametrize("estimator", BOTH)
def test_a_fraction_is_not_taken_for_a_count_of_columns(estimator, mtry):
    with pytest.raises(ValueError, match=r"mtry counts columns.*for all give mtry=4"):
        estimator(mtry=mtry).fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("argument", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("estimator", BOTH)
def test_masked_values_are_missing(estimator, argument, dtype):
    given = {"X": np.arange(20).reshape(10, 2), "y": np.arange(10) % 2, "sample_weight": [1] * 10}
    given[argument] = np.ma.array(given[argument], dtype)
    given[argument][3] = np.ma.masked
    if argument != "X":
        with pytest.raises(ValueError, match="missing"):
            estimator(ntree=5).fit(**given)
        return
    blanked = given | {"X": given["X"].astype(float).filled(np.nan)}
    fits = (estimator(ntree=5, random_state=1).fit(**each).forest_ for each in (given, blanked))
    assert_same_forest(*fits)


def test_one_number_weighs_every_row_alike():
    X, y = np.random.default_rng(0).random((30, 2)), np.arange(30.0)
    fits = [RandomForestRegressor(20, random_state=1).fit(X, y, w) for w in (2, [2] * 30)]
    assert_array_equal(fits[0].predict(X), fits[1].predict(X))


@pytest.mark.parametrize("kind", BOTH)
def test_rangers_limits_shape_the_leaves_that_apply_gives(kind):
    X, y = carseats(kind)
    whole = {"ntree": 5, "replace": False, "sampsize": 400, "random_state": 1}
    leaves = kind(max_depth=2, **whole).fit(X, y).apply(X)
    assert (leaves.shape, leaves.max()) == ((400, 5), 6)
    model = kind(min_bucket=20, splitrule="extratrees", **whole).fit(X, y)
    assert min(np.unique(tree, return_counts=True)[1].min() for tree in model.apply(X).T) >= 20
    assert not np.array_equal(model.apply(X), kind(min_bucket=20, **whole).fit(X, y).apply(X))


def test_class_weight_multiplies_the_rows_weights():
    X, y = carseats(RandomForestClassifier)
    weights = 1.0 + np.arange(400) % 3

    def log_proba(sample_weight, **settings):
        model = RandomForestClassifier(10, random_state=1, **settings).fit(X, y, sample_weight)
        assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
        return model.predict_log_proba(X)

    by_class = {label: weights.sum() / (2 * weights[y == label].sum()) for label in set(y)}
    expected = log_proba(weights * np.array([by_class[label] for label in y]))
    assert_array_equal(log_proba(weights, class_weight="balanced"), expected)
    assert_array_equal(log_proba(weights, class_weight=by_class), expected)
    with pytest.raises(ValueError, match="balanced"):
        log_proba(None, class_weight="balanced_subsample")


@pytest.mark.parametrize(
    ("settings", "rare_weight", "expected"),
    [
        ({"class_weight": "balanced"}, 9, 0.5),
        ({"class_weight": "balanced", "replace": False}, 1, 0.5),
        ({"class_weight": {True: 3}, "replace": False}, 1, 3 * 40 / (3 * 40 + 360)),
        ({"class_weight": {True: 3}}, 9, 27 * 40 / (27 * 40 + 360)),
    ],
)
def test_on_noise_a_class_has_its_share_of_the_weight(settings, rare_weight, expected):
    X, rare = np.arange(400)[:, None] % 2, np.arange(400) < 40
    model = RandomForestClassifier(100, random_state=1, **settings)
    model.fit(X, rare, np.where(rare, rare_weight, 1))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(expected, abs=0.02)


def test_a_class_of_no_weight_is_left_out_of_the_balance():
    X, y = np.arange(90)[:, None] % 2, np.repeat([0, 1, 2], [10, 20, 60])
    model = RandomForestClassifier(100, class_weight="balanced", random_state=1).fit(X, y, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), [0, 0.5, 0.5], atol=0.03)


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({"replace": False}, [1, 2, 1, 1], "Pass replace=True"),
        ({"replace": False, "classwt": [1, 2]}, None, "Pass replace=True"),
        ({"sampsize": [2, 2]}, None, "leaves class_weight nothing to do"),
    ],
)
def test_class_weight_is_refused_where_the_bags_would_undo_it(settings, weights, message):
    model = RandomForestClassifier(class_weight="balanced", **settings)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), [0, 1, 0, 1], weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sampsize", 1.0),
        ("sampsize", 0.5),
        ("sampsize", [1.0, 1.0]),
        ("sampsize", {0: 2, 1: 1.0}),
        ("nodesize", 0.1),
        ("min_bucket", 0.1),
    ],
)
@pytest.mark.parametrize("estimator", BOTH)
def test_a_fraction_is_not_taken_for_a_count_of_rows(estimator, name, value):
    with pytest.raises(ValueError, match=f"{name} counts rows.*4 in all"):
        estimator(**{name: value}).fit(np.eye(4), [0, 1, 0, 1])


def test_predict_takes_the_type_of_an_estimators_prediction():
    X, y = carseats(RandomForestClassifier)
    model = RandomForestClassifier(10, nodesize=30, random_state=1).fit(X, y)
    expected = pd.DataFrame(model.predict_proba(X), X.index, ["high", "low"])
    assert predict(model, X, type="prob").equals(expected)
    assert predict(model, newdata=X, type="prob").equals(expected)
    for found in (predict(model, X), predict(model, X=X), predict(model, X, "class")):
        assert_array_equal(found, model.predict(X), strict=True)
    with pytest.raises(TypeError, match=r"'nodes'.*model\.forest_"):
        predict(model, X, nodes=True)
    with pytest.raises(ValueError, match="oob_decision_function_"):
        predict(model)
    model = RandomForestRegressor(10, random_state=1).fit(X, np.arange(400.0))
    found = predict(model, X, type="quantiles", quantiles=[0.2, 0.7])
    assert_array_equal(found, model.predict_quantiles(X, [0.2, 0.7]))
    with pytest.raises(ValueError, match="type must be one of"):
        predict(model, X, type="prob")


@pytest.mark.parametrize("kind", BOTH)
def test_a_pickle_of_the_first_release_has_the_defaults_of_later_parameters(kind):
    name = kind.__name__.removeprefix("RandomForest").lower()
    old = pickle.loads((ROOT / "tests" / "saved" / f"version-1-{name}.pickle").read_bytes())
    later = {"max_depth", "min_bucket", "splitrule", "class_weight", "store_rows"}
    later &= kind().get_params().keys()
    assert all(old.get_params()[each] == kind().get_params()[each] for each in later)
    assert pickle.loads(pickle.dumps(old)).get_params() == old.get_params()


@pytest.mark.parametrize("kind", BOTH)
def test_scikit_learns_name_for_a_parameter_is_answered_with_ours(kind):
    with pytest.raises(TypeError, match="Here it is called 'ntree'"):
        kind(n_estimators=10)


def test_weights_that_put_a_class_in_every_bag_are_named():
    Boston = load_dataset("Boston")
    model = RandomForestClassifier(50, class_weight="balanced", random_state=1)
    with pytest.warns(UserWarning, match="weights put 22 of the 22 rows of the class True"):
        model.fit(Boston.drop(columns="medv"), Boston.medv > 45)
