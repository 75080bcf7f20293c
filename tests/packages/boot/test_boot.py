"""boot and boot_ci. Their agreement with R is in tests/cases/groups/boot.py."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

from pyrandomforest import boot, boot_ci, load_dataset, plot, runif, sample, set_seed

VALUES = np.random.RandomState(0).normal(10, 2, 40)


def mean(data, rows):
    return np.asarray(data)[rows].mean()


def positions(data, rows):
    return rows


def test_the_mean_of_boston_has_rs_figures():
    set_seed(1)
    result = boot(load_dataset("Boston").medv, mean, 100)
    intervals = boot_ci(result)
    lower = [intervals[name].lower[0] for name in ("normal", "basic", "percent")]
    assert result.t.std(ddof=1) == pytest.approx(0.3482330502)
    assert lower == pytest.approx([21.84125442, 21.83675683, 21.80601865])


def test_draws_fill_the_matrix_by_columns_across_chunks():
    set_seed(3)
    found = boot(np.zeros(2100), positions, 600).t
    set_seed(3)
    np.testing.assert_array_equal(found.ravel("F"), sample(2100, 2100 * 600, replace=True))


def test_random_state_repeats_and_leaves_rs_stream_alone():
    set_seed(1)
    first, again, other = (boot(VALUES, mean, 20, random_state=n).t for n in (5, 5, 5 + 2**32))
    assert runif(1)[0] == pytest.approx(0.2655087)
    assert (first == again).all()
    assert (first != other).any()


def test_unseeded_calls_differ():
    assert (boot(VALUES, mean, 5).t != boot(VALUES, mean, 5).t).any()


def test_the_standard_error_off_rs_stream_is_the_textbook_one():
    spread = boot(VALUES, mean, 3000, random_state=1).t.std()
    assert spread == pytest.approx(VALUES.std() / np.sqrt(40), rel=0.05)


@pytest.mark.parametrize("random_state", [None, 1])
def test_rows_stay_within_their_strata(random_state):
    set_seed(1)
    table = pd.DataFrame({"group": list("abcabbab")}, index=[7] * 8)
    drawn = boot(table, positions, 30, strata="group", random_state=random_state).t.astype(int)
    assert (table.group.to_numpy()[drawn] == table.group.to_numpy()).all()
    assert len(np.unique(drawn, axis=0)) > 20


@pytest.mark.parametrize(
    "data", [list(VALUES), pd.Series(VALUES, [1] * 40), pl.DataFrame({"v": VALUES})], ids=type
)
def test_any_container_gives_the_same_replicates(data):
    expected = boot(VALUES, mean, 9, random_state=1).t
    np.testing.assert_array_equal(boot(data, mean, 9, random_state=1).t, expected)


def test_labelled_statistics_keep_their_columns_in_any_order():
    data = pd.Series(list("ab") * 20)
    result = boot(data, lambda d, i: d.iloc[i].value_counts(), 50, random_state=1)
    expected = boot(data, lambda d, i: (d.iloc[i] == "b").sum(), 50, random_state=1)
    np.testing.assert_array_equal(result.t[:, result.names.index("b")], expected.t[:, 0])
    assert boot_ci(result, 0.8, index="b").percent.equals(boot_ci(expected, 0.8).percent)


def test_a_result_pickles_without_the_data():
    result = boot(VALUES, lambda d, i, power: (d[i] ** power).mean(), 9, power=2)
    assert result.t0 == (VALUES**2).mean()
    assert VALUES[:1].tobytes() not in pickle.dumps(result)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_narrow_interval_does_not_print_as_a_point():
    intervals = boot_ci(boot(1e6 + VALUES / 1000, mean, 500, random_state=1), type="norm")
    lower, upper = intervals.normal.loc[0, ["lower", "upper"]]
    assert f"({lower:.4f}, {upper:.4f} )" in repr(intervals)


def test_too_few_replicates_draw_a_warning():
    with pytest.warns(UserWarning, match="most extreme of them. Raise R"):
        boot_ci(boot(VALUES, mean, 20))


def test_a_failing_statistic_is_told_how_rows_are_given():
    with pytest.raises(KeyError, match=r"data\.iloc\[rows\]"):
        boot(pd.DataFrame({"v": VALUES}), lambda d, i: d[i], 5)


def test_plot_shows_the_replicates_and_t0():
    result = boot(VALUES, lambda d, i: {"low": d[i].min(), "$mean$": d[i].mean()}, 60)
    assert plot(result, index=2) is result
    histogram, quantiles = plt.gcf().axes
    assert histogram.lines[0].get_xdata()[0] == VALUES.mean()
    assert histogram.get_xlabel() == r"\$mean\$"
    np.testing.assert_array_equal(quantiles.lines[0].get_ydata(), np.sort(result.t[:, 1]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"R": 0}, "R must be a whole number"),
        ({"data": []}, "no rows"),
        ({"statistic": "mean"}, "must be a function"),
        ({"statistic": lambda d, i: "1"}, "must return numbers"),
        ({"statistic": lambda d, i: np.unique(i)}, "40 values for the data but"),
        ({"sim": "parametric"}, "not ported"),
        ({"stype": "w"}, "not ported"),
        ({"weights": VALUES}, "'weights' of boot.. is not ported"),
        ({"strata": [1, 2]}, "strata has 2 values for 40 rows"),
        ({"R": 10**13}, "more memory"),
    ],
)
def test_boot_refuses(changes, message):
    set_seed(1)
    with pytest.raises((TypeError, ValueError), match=message):
        boot(**{"data": VALUES, "statistic": mean, "R": 5} | changes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"conf": 95}, "between 0 and 1"),
        ({"type": "bca"}, "not ported"),
        ({"type": ["norm", "percent"]}, "Did you mean 'perc'"),
        ({"index": 0}, "counts from 1"),
        ({"index": "slope"}, "have no names"),
        ({"index": 2}, "do not vary"),
        ({"h": np.log}, "not ported"),
        ({"level": 0.9}, "no argument 'level'"),
    ],
)
def test_boot_ci_refuses(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boot_ci(boot(VALUES, lambda d, i: [d[i].mean(), 1], 50), **arguments)


@pytest.mark.parametrize("strata", [np.zeros(900, int), np.append(np.arange(899) % 3, 7)])
def test_random_state_draws_each_replicate_in_turn_and_each_stratum_within_it(strata):
    found = boot(np.arange(900), positions, 100, strata=strata, random_state=5).t
    set_seed(5)
    for rows in found:
        for group in (np.flatnonzero(strata == code) for code in np.unique(strata)):
            picks = sample(len(group), len(group), replace=True) if len(group) > 1 else [0]
            assert rows[group].tolist() == group[picks].tolist()
