"""What R refuses without need."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyrandomforest import combine, factor, grow, na_roughfix, ordered, predict
from tests.packages.randomforest.r_faults.tables import Boston, G, X, Y, bx, by, gy, iris, new


@pytest.mark.parametrize("value", [factor(["c"]), ["c"], factor(["c"], levels=list("abcd"))])
def test_a_row_made_by_hand_has_the_answer_it_has_in_the_table(RF, value):
    rf = RF(G, gy)
    assert predict(rf, new(value)).item() == predict(rf, {"g": "c"}).item() == predict(rf, G)[2]


def test_an_unused_class_is_dropped(RF):
    with pytest.warns(UserWarning, match="virginica"):
        rf = RF("Species ~ .", iris[:100])
    assert rf.votes.equals(RF(X[:100], factor(Y[:100])).votes)
    with pytest.raises(ValueError, match="setosa"):
        RF("Species ~ .", iris[:50])


def test_text_frames_and_vectors_are_accepted(RF):
    expected = RF(X, Y).votes
    assert RF(X, Y.astype(str)).votes.equals(expected)
    assert RF(X, iris[["Species"]]).votes.equals(expected)
    assert RF(X.iloc[:, 0], Y).votes.equals(RF(X.iloc[:, :1], Y).votes)


def test_a_formula_takes_expressions_and_any_name(RF):
    data = Boston.rename(columns={"crim": "crime rate", "zn": 2020})
    rf = RF("medv ~ log(lstat) + I(lstat^2) + factor(rad) + `crime rate` + `2020`", data)
    by_hand = [bx.lstat.map(math.log), bx.lstat * bx.lstat, factor(bx.rad), bx.crim, bx.zn]
    assert_array_equal(rf.mse, RF(dict(enumerate(by_hand)), by).mse)
    assert_array_equal(RF("medv ~ .", data).mse, RF(bx, by).mse)
    with pytest.raises(ValueError, match=r"lstat \+ I\(lstat\^2\)"):
        RF("medv ~ poly(lstat, 2)", Boston)


def test_only_the_predictors_are_read(RF):
    rf = RF("medv ~ . - crim", Boston)
    for rows in bx.drop(columns="crim"), bx.assign(crim=np.nan, note=None):
        assert predict(rf, rows).equals(predict(rf, bx))


@pytest.mark.parametrize("given", [(X, Y), ("Species ~ .", iris)], ids=["x", "formula"])
def test_new_data_may_have_missing_values_infinities_or_no_rows(RF, given):
    rf = RF(*given)
    rows = X[:3].assign(**{"Petal.Width": [np.nan, np.inf, -np.inf]})
    shares = predict(rf, rows, type="prob")
    assert shares.loc[0].isna().all()
    assert shares[1:].equals(predict(rf, rows.clip(-99, 99), type="prob")[1:])
    assert predict(rf, X[:0], type="prob").shape == (0, 3)


def test_columns_without_names_go_by_position(RF):
    expected = predict(RF(X, Y), X, type="prob")
    assert predict(RF(X.to_numpy(), Y), X, type="prob").equals(expected)
    assert predict(RF(X, Y), X.to_numpy(), type="prob").equals(expected)
    assert RF(X, Y, X.to_numpy()).test.votes.equals(RF(X, Y, X).test.votes)
    with pytest.raises(ValueError, match=r"3.*4|4.*3"):
        predict(RF(X, Y), X.to_numpy()[:, :3])


def test_the_test_set_is_matched_by_name_and_label(RF):
    expected = RF(X, Y, X[:100], Y[:100]).test.err_rate
    fewer = factor(Y[:100], levels=["versicolor", "setosa"])
    assert RF("Species ~ .", iris, xtest=iris[:100], ytest=fewer).test.err_rate.equals(expected)
    data = new(ordered(G.g)).assign(y=gy)
    assert RF("y ~ .", data, xtest=data, ytest=gy).test.mse[-1] < 0.1
    with pytest.raises(ValueError, match="virginica"):
        RF(X[:100], factor(Y[:100]), X, Y)


@pytest.mark.parametrize("classes", [0, 2])
def test_a_factor_may_have_1024_levels_but_text_53(RF, classes):
    codes = np.arange(4096) % 1024
    x, y = new([f"id{code}" for code in codes]), (codes * 7 % 10 < 5).astype(float)
    y = factor(y) if classes else y
    found = predict(RF(x.apply(factor), y), x)
    assert ((found if classes else found.round()) == y).mean() > 0.99
    with pytest.raises(ValueError, match=r"'g'.*1,024"):
        RF(x, y)


def test_weights_are_cut_named_or_zero(RF):
    weights = np.arange(150) % 3
    expected = RF(X[:120], Y[:120], weights=weights[:120], keep_inbag=True).inbag
    assert not expected[weights[:120] == 0].any()
    for given in weights, "w":
        data = iris.assign(w=weights)
        rf = RF("Species ~ . - w", data, weights=given, subset=range(120), keep_inbag=True)
        assert_array_equal(rf.inbag, expected)


def test_regression_takes_large_bags_and_strata(RF):
    def drawn(rf, groups):
        return pd.DataFrame(rf.inbag).groupby(np.asarray(groups)).sum().T.drop_duplicates()

    for sampsize in [60, 10, 10], {"virginica": 10, "setosa": 60, "versicolor": 10}:
        rf = RF(X, Y, sampsize=sampsize, keep_inbag=True)
        assert drawn(rf, Y).to_numpy().tolist() == [[60, 10, 10]]
    assert (RF(X, Y, sampsize=200, keep_inbag=True).inbag.sum(axis=0) == 200).all()
    rf = RF(bx, by, strata=bx.chas, sampsize=[20, 25], keep_inbag=True)
    assert drawn(rf, bx.chas).to_numpy().tolist() == [[20, 25]]
    with pytest.raises(ValueError, match="60 rows from stratum 'setosa', which has 50"):
        RF(X, Y, sampsize=[60, 10, 10], replace=False)


@pytest.mark.parametrize("engine", ["R"])
def test_bags_of_one_class_name_the_rare_one(RF):
    with pytest.raises(ValueError, match=r"'rare'.*sampsize for each class"):
        RF(new(np.arange(2000)), factor(["rare"] + ["common"] * 1999), sampsize=50)


def test_only_the_ratios_of_cutoff_matter(RF):
    assert RF(X, Y, cutoff=[1, 1, 2]).err_rate.equals(RF(X, Y, cutoff=[0.25, 0.25, 0.5]).err_rate)


def test_grown_and_combined_forests_are_whole(RF):
    rf = grow(RF(X, Y), 20)
    assert rf.err_rate.OOB.iloc[-1] == (rf.predicted != Y).mean()
    assert len(rf.err_rate.dropna()) == 70
    assert "OOB estimate of  error rate" in str(rf)
    mixed = combine(RF(bx, by, importance=True), RF(bx, by, seed=2))
    assert list(mixed.importance) == ["IncNodePurity"]
    assert mixed.mse[-1] == pytest.approx(((mixed.predicted - by) ** 2).mean())
    joined = combine(*(RF(X, keep_forest=True, seed=seed) for seed in (1, 2)))
    assert (joined.type, joined.forest.ntree) == ("unsupervised", 100)


def test_a_forest_without_trees(RF):
    rf = RF(X, Y, X)
    with pytest.raises(ValueError, match="keep_forest=True"):
        predict(rf, X)
    assert predict(rf).equals(rf.predicted)


@pytest.mark.filterwarnings("ignore:Text predictors")
def test_na_roughfix_takes_text_and_truth_values(RF):
    x = pd.DataFrame({"text": ["a", "b", "b", None] * 20, "flag": [True, True, None, False] * 20})
    filled = pd.DataFrame({"text": factor(list("abbb") * 20), "flag": [1, 1, 1, 0] * 20})
    assert_array_equal(RF(x, by[:80], na_action=na_roughfix).mse, RF(filled, by[:80]).mse)


def test_a_0_1_response_is_told_how_to_classify(RF):
    with pytest.raises(ValueError, match=r"factor\(y\)"):
        predict(RF(X, (Y == "setosa").astype(int)), X, type="prob")
