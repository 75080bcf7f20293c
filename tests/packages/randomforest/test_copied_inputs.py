"""A result owns its values: changing an input afterwards does not change it."""

import numpy as np
import pandas as pd
import pytest

import pyrandomforest as prf
from pyrandomforest.pROC import roc
from pyrandomforest.ROCR import prediction

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

QUICK = {"ntree": 5, "random_state": 1}


def holed(x):
    x[:3, 0] = np.nan
    return x


def fields(result, *names):
    return lambda: [result[name] for name in names]


def value(result):
    return lambda: [result]


def forest(x, y):
    return prf.randomForest(x, y, **QUICK)


def two_classes(y):
    y[:] = y > 0
    return y


# Each makes a result from x and y, and returns a function that reads it.
RESULTS = {
    "missForest": lambda x, y: fields(prf.missForest(holed(x), 1, **QUICK), "ximp"),
    "missForest's predict": lambda x, y: value(
        prf.missForest(holed(x), 1, **QUICK).predict(pd.DataFrame(x, copy=False))
    ),
    "rfImpute": lambda x, y: value(prf.rfImpute(holed(x), y, 1, **QUICK)),
    "rfImpute of complete rows": lambda x, y: value(prf.rfImpute(x, y, 1, **QUICK)),
    "shap_values": lambda x, y: fields(prf.shap_values(forest(x, y), x), "values", "data"),
    "partialPlot": lambda x, y: fields(
        prf.partialPlot(forest(x, y), x, 0, ice=True, plot=False), "x", "y", "individual"
    ),
    "boot": lambda x, y: fields(prf.boot(y, lambda data, rows: data, 2), "t0", "t"),
    "roc": lambda x, y: fields(roc(two_classes(y), x[:, 0]), "response", "predictor", "cases"),
    "prediction": lambda x, y: fields(
        prediction(x[:, 0], two_classes(y)), "predictions", "labels", "cutoffs"
    ),
    "sample": lambda x, y: value(prf.sample(pd.Series(y, copy=False))),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_does_not_change_with_its_input(name):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    read = RESULTS[name](x, y)
    before = [np.array(each, copy=True) for each in read()]
    x += 100
    y += 100
    for found, expected in zip(read(), before, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_eigenvalues_that_are_read_later_are_those_of_the_matrix_that_was_scaled():
    proximity = np.eye(4)
    scaling = prf.MDSplot(proximity, list("aabb"))
    proximity[:] = 1
    # Four points, each at a distance of 1 from the others, are a regular tetrahedron.
    np.testing.assert_allclose(scaling.eig, [0.5, 0.5, 0.5, 0], atol=1e-15)
