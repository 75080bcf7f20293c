"""Inputs at the edges, which once gave a wrong result or a misleading error."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, csr_matrix

from pyrandomforest import (
    combine,
    factor,
    gbm,
    importance,
    load_dataset,
    predict,
    randomForest,
    set_seed,
    train,
    trainControl,
    tree,
    varImpPlot,
)
from pyrandomforest.sklearn import RandomForestRegressor
from tests.forests import assert_same_forest, forest_of

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

BOSTON, IRIS = load_dataset("Boston"), load_dataset("iris")
X, Y = BOSTON.drop(columns="medv"), BOSTON.medv
RESPONSES = {
    "an outlier": Y.mask(Y.index == 7, 9.97e36),
    "many orders of size": np.exp(-X.lstat * 2),
    "an offset": Y + 1.7e9,
}


@pytest.mark.parametrize("y", RESPONSES.values(), ids=RESPONSES)
def test_a_leaf_is_the_mean_of_its_rows_at_any_scale(y):
    rf = randomForest(X, y, ntree=1, keep_inbag=True, random_state=1)
    found, draws = predict(rf, X, nodes=True), pd.Series(rf.inbag[:, 0])
    leaf = found.nodes[1]
    means = (y * draws).groupby(leaf).transform("sum") / draws.groupby(leaf).transform("sum")
    np.testing.assert_allclose(found.predicted, means, rtol=1e-13)
    np.testing.assert_array_equal(rf.predicted[draws == 0], found.predicted[draws == 0])


def test_a_prediction_with_extras_prints_the_names_of_its_fields():
    found = predict(randomForest("medv ~ .", BOSTON, ntree=1), X[:3], nodes=True)
    assert repr(found) == "<prediction of 3 rows, in .predicted and .nodes>"


def test_a_response_that_Rs_centring_wipes_out_is_refused():
    set_seed(1)
    with pytest.raises(ValueError, match=r"'medv'.*wipes out.*random_state"):
        randomForest(X, RESPONSES["an outlier"], ntree=1)
    with pytest.warns(UserWarning, match="wipes out"):
        randomForest(X, RESPONSES["many orders of size"], ntree=1)


def test_forests_of_both_engines_combine_to_the_mean_of_their_trees():
    set_seed(1)
    parts = [randomForest(X, Y, ntree=9, keep_inbag=True, random_state=k) for k in (None, 1)]
    for both in (combine(*parts), combine(*parts[::-1])):
        each = predict(both, X, predict_all=True).individual
        np.testing.assert_allclose(both.predicted, each.where(both.inbag == 0).mean(axis=1))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("medv ~ rm", BOSTON), ("log(medv) ~ rm", BOSTON[:99])),
        (("medv ~ rm", BOSTON), ("crim ~ rm", BOSTON[:99])),
        (("factor(medv > 20) ~ rm", BOSTON), ("factor(medv > 30) ~ rm", BOSTON[:99])),
        ((X, Y), (X, np.log(Y))),
    ],
)
def test_forests_that_predict_different_things_do_not_combine(one, other):
    with pytest.raises(ValueError, match="same response"):
        combine(randomForest(*one, ntree=2), randomForest(*other, ntree=2))


def test_one_response_in_two_spellings_combines():
    one = randomForest("as.factor(chas) ~ rm", BOSTON, ntree=2)
    other = randomForest(BOSTON[["rm"]], factor(BOSTON.chas.to_numpy()), ntree=2)
    assert combine(one, other).ntree == 4


def test_an_assignment_is_refused_with_its_remedy():
    rf = randomForest("Species ~ .", IRIS, ntree=2)
    for result in (rf, rf.forest):
        with pytest.raises(AttributeError, match=r"predict\(rf, newdata, cutoff="):
            result.cutoff = [0.01, 0.01, 0.98]
        with pytest.raises(TypeError, match="cutoff="):
            result["cutoff"] = [0.01, 0.01, 0.98]
    with pytest.raises(ValueError, match="read-only"):
        rf.forest.cutoff[0] = 1
    for model in (rf, tree("medv ~ .", BOSTON), gbm("medv ~ .", "gaussian", BOSTON, n_trees=2)):
        with pytest.raises(AttributeError, match="cannot be assigned"):
            model.predicted = None


@pytest.mark.parametrize("kind", ["regression", "classification", "unsupervised"])
def test_no_field_of_a_forest_pickles_a_predictor(kind):
    rf = forest_of(kind, 3, random_state=1)
    secrets = [value.tobytes() for value in rf._fitted.rows.x[0, :8]]
    for name in [name for name in dir(rf) if not name.startswith("_")]:
        stored = pickle.dumps(getattr(rf, name))
        assert sum(secret in stored for secret in secrets) == 0, name


@pytest.mark.parametrize("sparse", [csr_matrix, csr_array])
def test_a_sparse_matrix_gives_the_forest_of_a_dense_one(sparse):
    x, options = X.to_numpy(), {"ntree": 3, "random_state": 1}
    rf = randomForest(sparse(x), Y, sparse(x[:9]), **options)
    assert_same_forest(rf, randomForest(x, Y, x[:9], **options))
    assert "x = <506 x 13>" in str(rf)


@pytest.mark.parametrize("vector", [lambda v: [v], lambda v: np.array([v]), np.array, pd.Series])
def test_a_vector_of_one_element_is_a_single_value(vector):
    options = {"ntree": 3, "mtry": 2, "nodesize": 9, "maxnodes": 20, "localImp": True, "nPerm": 2}
    options |= {"replace": False, "sampsize": 99, "corr_bias": True, "random_state": 1, "n_jobs": 1}
    rf = randomForest(X, Y, **{name: vector(value) for name, value in options.items()})
    assert_same_forest(rf, randomForest(X, Y, **options))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("proximities", "Did you mean 'proximity'.*deleting it gives R's digits"),
        ("type", "deleting it gives R's digits"),
        ("prox", r"Did you mean 'proximity'\?$"),
        ("n_estimators", "called 'ntree'"),
        ("num_trees", "called 'ntree'"),
        ("max_features", "called 'mtry'"),
    ],
)
def test_an_unknown_argument_gets_the_right_remedy(name, message):
    with pytest.raises(TypeError, match=message):
        randomForest(X, Y, **{name: 1})


def test_a_train_fit_and_an_estimator_stand_for_their_forests():
    fit = train(X, Y, ntree=3, tuneGrid=[2], trControl=trainControl("none"))
    estimator = RandomForestRegressor(3).fit(X, Y)
    for model, forest in ((fit, fit.finalModel), (estimator, estimator.forest_)):
        assert importance(model).equals(importance(forest))
        assert varImpPlot(model).equals(varImpPlot(forest))
