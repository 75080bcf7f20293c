"""rfImpute."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pyrandomforest import na_roughfix, ordered, randomForest, rfImpute
from pyrandomforest.impute import rf_impute as neighbours

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag", "ignore:Text predictors")


def with_gaps(x, share=0.1):
    return x.mask(np.random.default_rng(0).random(x.shape) < share)


@pytest.mark.parametrize("oob_prox", [True, False])
def test_a_round_follows_the_whole_proximity_matrix(engine, seats, oob_prox, monkeypatch):
    monkeypatch.setattr(neighbours, "_PAIRS_AT_ONCE", 2000)
    x, settings = with_gaps(seats.drop(columns="Sales")), {"ntree": 70, "oob_prox": oob_prox}
    rf = randomForest(na_roughfix(x), seats.Sales, proximity=True, **settings, **engine())
    filled = rfImpute(x, seats.Sales, 1, **settings, **engine())
    for name, column in x.items():
        gaps = column.isna().to_numpy()
        near, seen = rf.proximity[gaps][:, ~gaps], column[~gaps]
        assert (filled[name][~gaps] == seen).all()
        if column.dtype == "category":
            means = pd.DataFrame(near.T).groupby(seen.to_numpy()).mean()
            assert filled[name][gaps].tolist() == means.idxmax().tolist()
        else:
            expected = near @ seen / (1e-8 + near.sum(axis=1))
            np.testing.assert_allclose(filled[name][gaps], expected, rtol=1e-12)


def test_a_row_with_no_neighbour_keeps_its_fill(engine, boston):
    data = boston.assign(tax=boston.tax.mask(np.arange(len(boston)) < 40))
    fills = rfImpute("medv ~ .", data, iter=1, ntree=3, **engine()).tax.iloc[:40]
    assert (fills == data.tax.median()).any()
    assert fills.min() > data.tax.min() - 1e-3


def test_an_ordered_first_predictor_is_filled_with_a_level(engine):
    g = pd.Series(ordered(np.repeat(["a", "b", "c"], 20)))
    data = pd.DataFrame({"g": g.mask(g.index == 59), "z": np.arange(60), "y": np.arange(60.0)})
    filled = rfImpute("y ~ g + z", data, iter=2, ntree=30, mtry=2, **engine())
    pd.testing.assert_frame_equal(filled, data.assign(g=g)[["y", "g", "z"]])


def test_a_matrix_keeps_a_factor_response(engine, X, Y):
    filled = rfImpute(with_gaps(X).to_numpy(), Y, 1, 10, **engine())
    assert filled.columns.tolist() == ["Species", 0, 1, 2, 3]
    assert filled.Species.equals(Y)


def test_one_predictor(engine, X, Y):
    assert rfImpute(with_gaps(X.iloc[:, :1]), Y, 1, 10, **engine()).notna().all(axis=None)


def test_complete_data_comes_back_and_nothing_is_printed(engine, iris, X, Y, capsys):
    same = rfImpute("Species ~ .", iris, **engine())
    pd.testing.assert_frame_equal(same, iris[["Species", *X]])
    rfImpute(with_gaps(X), Y, 2, 10, **engine())
    assert capsys.readouterr().out == ""
    rfImpute(with_gaps(X), Y, 2, 10, do_trace=True, **engine())
    assert [line[:6] for line in capsys.readouterr().out.splitlines()] == ["ntree ", "   10:"] * 2


@pytest.mark.filterwarnings("ignore:These predictors are constant")
def test_untidy_columns_keep_their_types(engine):
    late = np.arange(60) >= 30
    start = pd.Timestamp("2024-05-01 12:00", tz="Europe/Oslo")
    whole = pd.DataFrame(
        {
            "text": np.where(late, "b", "a"),
            "flag": pd.array(late, "boolean"),
            "bins": pd.cut(1 * late, 2),
            "single": np.float32(late),
            "arrow": pd.array(1.0 * late, "double[pyarrow]"),
            "when": start + pd.to_timedelta(1 * late, "s"),
            "month": pd.PeriodIndex(["2024-05"] * 60, freq="M"),
            "count": pd.array(1 * late, "Int64"),
            "y": 1.0 * late,
        }
    ).set_axis([7] * 60)
    x = whole.mask(np.arange(60)[:, None] == 6 * np.arange(9))
    before = x.copy()
    filled = rfImpute(x, np.where(late, "q", "p"), 2, 200, **engine())
    assert x.isna().any().all()
    assert filled.columns.tolist() == ["y_", *whole]
    assert (filled.pop("when") - whole.pop("when")).abs().max() < pd.Timedelta("0.1s")
    pd.testing.assert_frame_equal(filled[list(whole)], whole.astype({"count": float}), atol=0.1)
    pd.testing.assert_frame_equal(x, before)


def test_formulas_subsets_and_other_containers_agree(X, Y):
    x, settings = with_gaps(X), {"iter": 2, "ntree": 10, "random_state": 1}
    expected = rfImpute(x[20:], Y[20:], **settings)
    data = pl.from_pandas(x.assign(Species=Y))
    found = rfImpute("Species ~ .", data=data, subset=range(20, 150), n_jobs=1, **settings)
    pd.testing.assert_frame_equal(found.astype({"Species": Y.dtype}), expected, check_exact=True)


def test_what_cannot_be_filled_is_named(X, Y):
    with pytest.raises(ValueError, match="'empty' has no value"):
        rfImpute(X.assign(empty=np.nan), Y)
    with pytest.raises(ValueError, match=r"response 'Species' \(1 row"):
        rfImpute(with_gaps(X), Y.mask(Y.index == 0))


def test_no_matrix_of_all_pairs_is_held():
    rows = 8000
    x = pd.DataFrame(np.random.default_rng(1).random((rows, 2)))
    rfImpute(with_gaps(x), x.sum(axis=1), 1, 5)  # Compiles.
    tracemalloc.start()
    try:
        rfImpute(with_gaps(x), x.sum(axis=1), 1, 5)
        assert tracemalloc.get_traced_memory()[1] < rows * rows / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("offset", [1.7e9, -1e6])
def test_an_offset_does_not_move_the_fills(engine, X, Y, offset):
    x = with_gaps((10 * X).round())
    plain, moved = (rfImpute(each, Y, 1, 20, **engine()) for each in (x, x + offset))
    np.testing.assert_allclose(moved[list(X)] - offset, plain[list(X)], atol=1e-4)


@pytest.mark.parametrize("oob_prox", [True, False])
def test_large_leaves_are_summed_without_listing_pairs(oob_prox, monkeypatch):
    rng = np.random.default_rng(2)
    y = rng.choice(["a", "b"], 1200)
    level = pd.Categorical(np.where((y == "a") ^ (rng.random(1200) < 0.1), "p", "q"))
    x = with_gaps(pd.DataFrame({"number": (y == "a") + rng.normal(size=1200), "level": level}))
    x["apart"] = 1.0 * (y == "a")
    settings = {"ntree": 20, "mtry": 3, "oob_prox": oob_prox, "random_state": 1}
    rf = randomForest(na_roughfix(x), y, keep_inbag=True, **settings)
    scored = 1.0 * ((np.asarray(rf.inbag) == 0) | (not oob_prox))
    shared = scored @ scored.T * (y[:, None] == y)  # Every tree has one leaf for each class.
    listed, list_pairs = [], neighbours.Neighbours.of
    monkeypatch.setattr(
        neighbours.Neighbours,
        "of",
        lambda self, rows: listed.extend(rows) or list_pairs(self, rows),
    )
    filled = rfImpute(x, y, 1, **settings)
    assert not listed
    gaps = x.number.isna().to_numpy()
    near = shared[gaps][:, ~gaps]
    np.testing.assert_allclose(filled.number[gaps], near @ x.number[~gaps] / near.sum(axis=1))
    gaps = x.level.isna().to_numpy()
    assert filled.level[gaps].tolist() == np.where(y[gaps] == "a", "p", "q").tolist()
