"""Where R predicts wrongly without a word."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyrandomforest import combine, factor, grow, ordered, predict
from tests.packages.randomforest.r_faults.tables import (
    Boston,
    G,
    X,
    Y,
    bx,
    by,
    gy,
    iris,
    new,
    noisy_x,
    noisy_y,
)


def test_levels_match_by_label(RF):
    rows = new(factor(["a", "b", "c"], levels=["b", "c", "a"]))
    assert_allclose(predict(RF(G, gy), rows), [0, 10, 20], atol=0.5)


def test_text_is_a_factor_whatever_rows_are_beside_it(RF, engine, recwarn):
    rf = RF(G.astype(str), gy)
    said = [str(each.message) for each in recwarn if "Text predictors" in str(each.message)]
    assert len(said) == (engine == "R")
    assert all("factor(" in text and "ordered(" in text for text in said)
    assert_array_equal(rf.mse, RF(G, gy).mse)
    assert predict(rf, new(["c"])).item() == pytest.approx(20, abs=0.5)
    with pytest.raises(ValueError, match=r"'g'.*'z'"):
        predict(rf, new(["z"]))


def test_ordered_levels_match_by_label(RF):
    rf = RF(new(ordered(G.g)), gy)
    assert_allclose(predict(rf, new(ordered(["c", "a"], ["c", "a"]))), [20, 0], atol=0.5)
    with pytest.raises(ValueError, match=r"'g'.*'z'"):
        predict(rf, new(ordered(["z"])))


def test_xtest_is_read_like_newdata(RF):
    assert RF(X, Y, X.iloc[:, ::-1], Y).test.votes.equals(RF(X, Y, X, Y).test.votes)
    assert_allclose(RF(G, gy, xtest=new(["b", "c"])).test.predicted, [10, 20], atol=0.5)


def test_a_corrected_forest_predicts_as_it_scores_xtest(RF):
    rf = RF(bx, by + 1000, bx, corr_bias=True, keep_forest=True)
    assert_allclose(predict(rf, bx), rf.test.predicted, rtol=1e-12)


def test_the_correction_of_a_constant_and_of_combined_forests(RF):
    assert (predict(RF(bx, np.full(506, 3.0), corr_bias=True, ntree=5), bx) == 3).all()
    plain = combine(RF(bx, by, ntree=5), RF(bx, by, seed=2))
    corrected = combine(RF(bx, by, ntree=5, corr_bias=True), RF(bx, by, seed=2, corr_bias=True))
    line = np.polyfit(plain.predicted, by, 1)
    assert_allclose(predict(corrected, bx), np.polyval(line, predict(plain, bx)))
    with pytest.raises(ValueError, match="corr_bias"):
        combine(corrected, RF(bx[:250], by[:250], corr_bias=True))


def test_numbers_that_arrive_as_text_are_refused(RF):
    with pytest.raises(ValueError, match=r"'rm'.*num.*text"):
        predict(RF(bx, by), bx[2:3].astype({"rm": str}))


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_dates_and_times_share_one_unit(RF, unit):
    days = pd.date_range("2020-01-01", periods=100)
    rf = RF(new(days.date), np.arange(1.0, 101))
    assert predict(rf, new(days.as_unit(unit))).equals(predict(rf, new(days.date)))
    assert predict(rf, new(days[:1].as_unit(unit))).item() < 5


def test_one_row_is_matched_by_name(RF):
    rf, row = RF(X, Y), X.iloc[0, ::-1]
    assert predict(rf, row).item() == predict(rf, row.to_dict()).item() == "setosa"


def test_a_repeated_name_is_refused(RF):
    with pytest.raises(ValueError, match="'a'"):
        RF(X.set_axis(list("abab"), axis=1), Y)
    with pytest.raises(ValueError, match=r"'Sepal\.Width'"):
        predict(RF(X, Y), pd.concat([X, X[["Sepal.Width"]]], axis=1))


def test_a_missing_column_is_not_taken_from_the_workspace(RF):
    rf = RF("medv ~ .", Boston)
    lstat = rm = np.zeros(506)  # noqa: F841
    with pytest.raises(ValueError, match="'rm', 'lstat'"):
        predict(rf, bx.drop(columns=["rm", "lstat"]))


@pytest.mark.parametrize("code", [4, 1e9, 1])
def test_a_code_is_not_a_label(RF, code):
    rf = RF(G, gy)
    assert predict(rf, np.array([["c"]])).item() == pytest.approx(20, abs=0.5)
    with pytest.raises(ValueError, match="'g'"):
        predict(rf, np.array([[code]]))


def test_combine_aligns_by_label_or_names_the_difference(RF):
    rf, backwards = RF(X, Y), RF(X, factor(Y, levels=Y.cat.categories[::-1]), seed=2, ntree=100)
    assert (predict(combine(rf, backwards), X) == Y).all()
    both = combine(RF(G, gy), RF(new(factor(G.g, levels=list("cba"))), gy, seed=2))
    assert_allclose(predict(both, G[:3]), [0, 10, 20], atol=0.5)
    for other, difference in [
        (RF(X[:100], factor(Y[:100])), "virginica"),
        (RF(X.iloc[:, :3], Y), "Petal.Width"),
        (RF(X, by[:150]), "regression"),
    ]:
        with pytest.raises(ValueError, match=difference):
            combine(rf, other)


def test_grow_uses_the_data_of_the_fit(RF):
    data = Boston.copy()
    rf = RF("medv ~ .", data, ntree=20)
    data["medv"] *= 100
    data.loc[:, "rm"] = 0.0
    assert_array_equal(grow(copy.copy(rf), 20).mse[:20], rf.mse)
    assert abs(predict(grow(rf, 20), bx) - by).mean() < 2
    with pytest.raises(ValueError, match="data="):
        grow(pickle.loads(pickle.dumps(rf)), 20)


def test_predict_without_newdata_heeds_its_arguments(RF):
    rf = RF(noisy_x, noisy_y)
    counts = predict(rf, type="vote", norm_votes=False)
    assert_array_equal(counts.sum(axis=1), rf.oob_times)
    cut = predict(rf, cutoff=[0.897, 0.103])
    assert_array_equal(cut == "Yes", counts.Yes / rf.oob_times > 0.103)
    for part in "predict_all", "nodes":
        with pytest.raises(ValueError, match="need newdata"):
            predict(rf, **{part: True})


def test_adjacent_and_huge_doubles_are_separated(RF, engine):
    y = factor([1, 2] * 50)
    error = RF(new([0.3, 0.1 + 0.2] * 50), y).err_rate.OOB.iloc[-1]
    assert error == (0.5 if engine == "R" else 0)
    huge = new([1.6e308, 1.7e308] * 50)
    if engine == "R":
        with pytest.raises(ValueError, match=r"'g'.*Rescale"):
            RF(huge, y)
    else:
        assert (predict(RF(huge, y), huge) == y).all()


def test_only_R_splits_a_constant_node(RF, engine):
    x = pd.DataFrame(np.random.default_rng(1).uniform(1, 2, (100, 2)), columns=["a", "b"])
    rf = RF(x, 10.0 * (x.a > 1.5), mtry=2)
    if engine == "R":
        assert rf.forest.ndbigtree.mean() > 10
    else:
        assert (rf.forest.ndbigtree == 3).all()
        assert predict(rf, {"a": 1.9, "b": 0}).item() == pytest.approx(10)


def test_a_label_that_differs_by_case_or_spaces_shows_the_near_match(RF):
    with pytest.raises(ValueError, match=r"' Setosa'.*Did you mean 'setosa'"):
        predict(RF("Sepal.Width ~ .", iris), iris[:1].assign(Species=" Setosa"))
