"""Where R hangs, crashes, or fails with a message that names nothing."""

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import factor, predict
from tests.packages.randomforest.r_faults.tables import Boston, X, Y, bx, by, iris, new


@pytest.mark.parametrize("column", [np.ones(20), factor(["a"] * 20, levels=["a", "b"])])
@pytest.mark.parametrize("y", [factor([1, 2] * 10), None])
def test_data_in_which_no_predictor_varies_is_refused(RF, column, y):
    with pytest.raises(ValueError, match="No predictor varies"):
        RF(new(column), y)


@pytest.mark.parametrize("engine", ["R"])
def test_a_fit_that_draws_bags_again_gives_up_when_none_varies(RF):
    with pytest.raises(ValueError, match="10,000 trees in a row found no split"):
        RF(new([1] + [0] * 19), factor([1, 2] * 10), weights=[0] + [1] * 19)


def test_maxnodes_is_rounded_down(RF):
    for y, maxnodes in (Y, 1), (Y, 0), (by[:150], 0.5):
        with pytest.raises(ValueError, match="maxnodes must be at least"):
            RF(X, y, maxnodes=maxnodes)
    assert (RF(X, Y, maxnodes=2.5).forest.ndbigtree == 3).all()
    assert (RF(bx, by, maxnodes=1).forest.ndbigtree == 1).all()


@pytest.mark.parametrize("ntree", [10.5, 0])
def test_ntree_is_a_whole_number(RF, ntree):
    with pytest.raises(ValueError, match="ntree must be a whole number, at least 1"):
        RF(bx, by, ntree=ntree)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sampsize": [10, 10]}, r"sampsize.*2.*'setosa', 'versicolor', 'virginica'"),
        ({"sampsize": [10, 10], "strata": [1, 2] * 20}, r"strata.*40.*150"),
        ({"sampsize": {"setosa": 5, "versicolor": 5, "virginca": 5}}, r"sampsize.*'virginca'"),
        ({"sampsize": [10, 10], "strata": [1, 2, None] * 50}, r"strata.*missing"),
    ],
)
def test_sampsize_and_strata_must_match(RF, given, message):
    with pytest.raises(ValueError, match=message):
        RF(X, Y, **given)


def test_ytest_must_match_xtest(RF):
    with pytest.raises(ValueError, match=r"150.*100|100.*150"):
        RF(X, Y, X, Y[:100])
    with pytest.raises(ValueError, match=r"10.*506|506.*10"):
        RF(bx, by, bx[:10], by.to_numpy())
    with pytest.raises(ValueError, match="xtest is missing"):
        RF(X, Y, ytest=Y)


def test_an_unsupervised_forest_handles_localImp_and_xtest(RF):
    local = RF(X, localImp=True).localImportance
    assert local.shape == (4, 150)
    assert local.mean(axis=1).min() > 0
    with pytest.raises(ValueError, match="xtest needs a response"):
        RF(X, xtest=X)


@pytest.mark.parametrize(("formula", "data"), [("medv ~ .", Boston), ("Species ~ .", iris)])
def test_every_part_has_a_row_for_each_input_row(RF, formula, data):
    rf, rows = RF(formula, data), data[:3].copy()
    whole = predict(rf, rows, predict_all=True, nodes=True, proximity=True)
    rows.iloc[1, 0] = np.nan
    gappy = predict(rf, rows, predict_all=True, nodes=True, proximity=True)
    for part in "predicted", "individual", "nodes":
        table, expected = pd.DataFrame(gappy[part]), pd.DataFrame(whole[part])
        assert table.loc[1].isna().all()
        assert table.drop(1).to_numpy().tolist() == expected.drop(1).to_numpy().tolist()
    assert np.isnan(gappy.proximity[1]).all()
    assert gappy.proximity[0, 2] == whole.proximity[0, 2]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({"mtry": np.nan}, "mtry"),
        ({"mtry": [1, 2]}, "mtry"),
        ({"nodesize": np.nan}, "nodesize"),
        ({"weights": [np.nan] + [1] * 149}, "weights"),
        ({"weights": [np.inf] + [1] * 149}, "weights"),
        ({"x": X.replace(3.5, np.inf)}, "Sepal.Width"),
        ({"y": by[:150].replace(24, np.inf)}, "medv"),
        ({"classwt": pd.Series(1, ["setosa", "setosa", "virginica"])}, "classwt"),
        ({"cutoff": pd.Series(0.3, ["setosa", "setosa", "virginica"])}, "cutoff"),
        ({"x": "medv ~ 1", "y": Boston}, "no predictors"),
    ],
)
def test_an_error_names_its_argument_or_column(RF, given, name):
    with pytest.raises((ValueError, TypeError), match=name):
        RF(**{"x": X, "y": Y, **given})
