"""missForest. parity/test_missing_values.py compares its errors with R's."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pyrandomforest as prf
from pyrandomforest import load_dataset, missForest, predict, set_seed
from tests.trees.reference import with_missing

pytestmark = pytest.mark.filterwarnings("error")

IRIS = load_dataset("iris")
BLANKED = with_missing(IRIS, 1)
QUICK = {"ntree": 15, "random_state": 1}


def test_only_missing_cells_change_and_the_error_is_measured_on_them():
    fit, missing = missForest(BLANKED, xtrue=IRIS.iloc[:, ::-1], **QUICK), BLANKED.isna()
    pd.testing.assert_frame_equal(fit.ximp.mask(missing), BLANKED)
    cells = missing.iloc[:, :4].to_numpy()
    truth, *fills = (
        t.iloc[:, :4].to_numpy()[cells] for t in (IRIS, fit.ximp, prf.na_roughfix(BLANKED))
    )
    ours, medians = (np.sqrt(np.mean((each - truth) ** 2) / truth.var(ddof=1)) for each in fills)
    wrong = (fit.ximp.Species != IRIS.Species)[missing.Species].mean()
    assert fit.error.to_dict() == pytest.approx({"NRMSE": ours, "PFC": wrong})
    assert ours < medians / 2
    assert wrong < 0.2
    each = missForest(BLANKED, variablewise=True, **QUICK).OOBerror
    nrmse = np.sqrt(each[:4].mean() / np.nanvar(BLANKED.iloc[:, :4], ddof=1))
    assert fit["OOBerror"].to_dict() == pytest.approx({"NRMSE": nrmse, "PFC": each.Species})


def test_complete_columns_have_no_part_in_the_estimated_error():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)), columns=list("abcdef"))
    truth = noise.assign(b=noise.b * 1000, **(noise[list("cdef")] > 0))
    table = truth.astype({"c": "boolean"})
    table.loc[:99, ["a", "c"]] = None
    fit = missForest(table, 1, xtrue=truth, **QUICK)
    # Noise cannot be predicted: the error is its own spread, or that of tossing a coin.
    assert fit.OOBerror.tolist() == pytest.approx([1, 0.5], rel=0.25)
    each = missForest(table, 1, variablewise=True, **QUICK).OOBerror
    assert each.dropna().index.tolist() == ["a", "c"]
    assert fit.OOBerror.tolist() == pytest.approx([np.sqrt(each.a / table.a.var()), each.c])
    fit = missForest(table.assign(a=truth.a), 1, xtrue=truth, **QUICK)
    assert fit.OOBerror.isna().tolist() == fit.error.isna().tolist() == [True, False]


def test_the_true_rows_are_paired_by_label():
    table, truth = (each.rename(index="row {}".format) for each in (BLANKED, IRIS))
    in_order, backwards = (missForest(table, 1, xtrue=t, **QUICK) for t in (truth, truth[::-1]))
    pd.testing.assert_series_equal(backwards.error, in_order.error)


@pytest.mark.parametrize(
    "dtype",
    [
        pd.CategoricalDtype([9, 2, 1, 0]),
        pd.CategoricalDtype([0, 1, 2, 9], ordered=True),
        np.float16,
        pd.SparseDtype(float, 0.0),
    ],
    ids=str,
)
def test_a_saved_table_keeps_its_dtypes(dtype, tmp_path):
    codes = IRIS.Species.cat.codes
    table = pd.DataFrame({"whole": codes, "holed": codes.where(BLANKED.Species.notna())})
    fit = missForest(table.astype(dtype), 1, **QUICK)
    prf.save(fit, tmp_path / "fit.npz")
    loaded = prf.load(tmp_path / "fit.npz").ximp
    pd.testing.assert_frame_equal(loaded, fit.ximp, check_exact=True)
    assert loaded.dtypes.tolist() == [dtype, dtype]


def test_the_round_before_the_last_is_returned(capsys):
    fit = missForest(BLANKED, verbose=True, **QUICK)
    rounds = len(capsys.readouterr().out.splitlines())
    assert 2 < rounds < 10
    assert missForest(BLANKED, maxiter=rounds - 1, **QUICK).ximp.equals(fit.ximp)
    assert not missForest(BLANKED, maxiter=rounds - 2, **QUICK).ximp.equals(fit.ximp)


def test_a_seed_fixes_the_fills_on_any_number_of_threads():
    def seeded(seed, n_jobs):
        set_seed(seed)
        return missForest(BLANKED, 2, 10, n_jobs=n_jobs).ximp

    assert seeded(1, 1).equals(seeded(1, 2))
    assert not seeded(1, 1).equals(seeded(2, 1))


def test_new_rows_are_filled_one_by_one_even_in_columns_that_were_complete(tmp_path):
    table, new = IRIS[::2].assign(Species=BLANKED.Species), BLANKED[1::2].iloc[:, ::-1]
    fit, new = missForest(table, **QUICK), new.assign(note=None)
    copies = [pickle.loads(pickle.dumps(fit))]
    for keep_rows in (True, False):
        prf.save(fit, tmp_path / "fit.npz", keep_rows=keep_rows)
        copies.append(prf.load(tmp_path / "fit.npz"))
    filled = predict(fit, new)
    pd.testing.assert_frame_equal(filled.mask(new.isna()), new.mask(new.isna()))
    errors = (filled["Petal.Length"] - IRIS["Petal.Length"])[new.index[new["Petal.Length"].isna()]]
    assert errors.abs().mean(skipna=False) < 0.6
    assert fit.predict(new.head(7)).equals(filled.head(7))
    assert all(each.predict(new).equals(filled) for each in copies)
    assert copies[1].ximp.equals(fit.ximp)
    assert copies[2].ximp is None


def test_every_type_of_column_keeps_its_type():
    size, rng = IRIS["Petal.Length"], np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "single": size.astype(np.float32),
            "text": IRIS.Species.astype(str),
            "flag": (size > 4).astype("boolean"),
            "rank": pd.cut(size, 3, labels=["s", "m", "l"]),
            "code": pd.Categorical(IRIS.Species.cat.codes * 10),
            "day": pd.Timestamp("2020-01-01", tz="Europe/Paris")
            + pd.to_timedelta(size.round(), "D"),
            "constant": 1.0,
            "rare": ["x"] * 149 + ["y"],
        }
    ).set_axis(list("ab") * 75)
    blanked = table.mask(rng.random(table.shape) < 0.1)
    fit = missForest(blanked, 2, **QUICK)
    assert fit.ximp.notna().all(axis=None)
    pd.testing.assert_frame_equal(fit.ximp.mask(blanked.isna()), blanked)
    labels = ["text", "flag", "rank", "code", "constant"]
    assert (fit.ximp[labels] == table[labels]).mean().min() > 0.95
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).ximp, fit.ximp)
    one = fit.predict(dict.fromkeys(table, np.nan) | {"single": 1.4, "code": 0})
    assert one.loc[0, labels].tolist() == ["setosa", False, "s", 0, 1.0]
    assert isinstance(one.day[0], pd.Timestamp)
    lacking = blanked.head(2).assign(text=pd.Categorical(["new", None]))
    with pytest.warns(UserWarning, match="'new' in 'text'"):
        assert fit.predict(lacking).text.tolist() == ["new", "setosa"]


def test_an_array_gives_an_array_and_a_complete_table_itself():
    x = BLANKED.iloc[:, :4].to_numpy()
    fit = missForest(x, 1, **QUICK)
    assert np.isfinite(fit.ximp).all()
    assert isinstance(fit.predict(x[:5]), np.ndarray)
    complete = missForest(IRIS)
    assert complete.ximp.equals(IRIS)
    assert complete.OOBerror.isna().tolist() == [True, True]


def test_a_columns_own_settings_reach_its_forest():
    cutoff = {"Species": {"setosa": 1e-6, "versicolor": 0.5, "virginica": 0.5}}
    plain, eager = (missForest(BLANKED, 1, cutoff=each, **QUICK).ximp for each in (None, cutoff))
    assert (eager.Species == "setosa").sum() > (plain.Species == "setosa").sum()


@pytest.mark.parametrize(
    ("table", "settings", "fault"),
    [
        (BLANKED.assign(empty=np.nan), {}, "'empty' has no value"),
        (BLANKED.iloc[:, :1], {}, "two columns or more"),
        (BLANKED, {"nodesize": 5}, "two numbers"),
        (BLANKED, {"classwt": {"species": [1, 1, 1]}}, "'species', which xmis lacks"),
        (BLANKED, {"xtrue": BLANKED}, "xtrue has missing values"),
        (BLANKED, {"xtrue": IRIS[::-1]}, "another order"),
        (BLANKED, {"xtrue": IRIS.head()}, "xtrue has 5 rows"),
    ],
)
def test_what_cannot_be_filled_is_refused(table, settings, fault):
    with pytest.raises(ValueError, match=fault):
        missForest(table, **settings)
