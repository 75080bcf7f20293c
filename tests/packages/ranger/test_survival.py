"""Survival forests, against slow references for the log-rank test, the hazard and concordance."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from pyrandomforest import Surv, load_dataset, ranger, treeInfo
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.sklearn import RandomSurvivalForest

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

FORMULA, VETERAN = "Surv(time, status) ~ .", load_dataset("veteran")
X = VETERAN.drop(columns=["time", "status"])


def table(n_rows, seed, digits=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n_rows, 3)).round(1), columns=list("abc"))
    time = rng.exponential(10 * np.exp(-x.a)).round(digits)
    return x.assign(time=time, status=rng.random(n_rows) < 0.7)


def logrank(time, status, left):
    excess = variance = 0.0
    for moment in np.unique(time[status]):
        at_risk, dies = time >= moment, (time == moment) & status
        n, d, share = at_risk.sum(), dies.sum(), left[at_risk].mean()
        excess += (dies & left).sum() - d * share
        variance += share * (1 - share) * d * (n - d) / max(n - 1, 1)
    return abs(excess) / np.sqrt(variance) if variance else 0.0


def nelson_aalen(time, status, points):
    jumps = {t: (status & (time == t)).sum() / (time >= t).sum() for t in time[status]}
    return [sum(jump for t, jump in jumps.items() if t <= point) for point in points]


def harrell(time, status, risk):
    scores = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i, j in permutations(np.flatnonzero(~np.isnan(risk)), 2)
        if status[i] and (time[i] < time[j] or (time[i] == time[j] and not status[j]))
    ]
    return np.mean(scores)


def bag_of(fit, rows):
    return rows.loc[rows.index.repeat(fit.inbag_counts[0])]


@pytest.mark.parametrize("seed", range(6))
def test_the_root_takes_the_greatest_log_rank_statistic(seed):
    rows = table([40, 300][seed % 2], seed, seed % 3)
    rows.loc[rows.a > [9, 9, 1][seed % 3], "a"] = np.nan
    how = {"mtry": 3, "max_depth": 1, "keep_inbag": True, "importance": "impurity"}
    fit = ranger(FORMULA, rows, 1, random_state=seed, **how)
    bag = bag_of(fit, rows)
    time, status = bag.time.to_numpy(), bag.status.to_numpy()
    sides = [bag[k].fillna(fill) <= cut for k in "abc" for cut in set(bag[k]) for fill in (-9, 9)]
    allowed = [left.to_numpy() for left in sides if 3 <= left.sum() <= len(bag) - 3]
    best = max(logrank(time, status, left) for left in allowed)
    left = fit.predict(bag, type="terminalNodes").predictions.to_numpy()[:, 0] == 1
    assert_allclose([logrank(time, status, left), fit.variable_importance.sum()], best)


@pytest.mark.parametrize("times", [None, 4, [2.5, 7], [3]])
@pytest.mark.parametrize("rule", ["logrank", "extratrees"])
def test_a_leaf_holds_the_hazard_of_its_own_draws(times, rule):
    rows = table(120, 1).assign(g=lambda d: pd.Categorical(d.b.round()))
    how = {"time_interest": times, "splitrule": rule, "case_weights": rows.c.abs() + 0.1}
    fit = ranger(FORMULA, rows, 1, min_bucket=8, keep_inbag=True, random_state=1, **how)
    bag = bag_of(fit, rows).reset_index(drop=True)
    leaves, predicted = fit.predict(bag, type="terminalNodes").predictions, fit.predict(bag)
    assert leaves.nunique().item() > 3
    for _, own in bag.groupby(leaves.iloc[:, 0]):
        assert len(own) >= 8
        hazard = nelson_aalen(own.time.to_numpy(), own.status.to_numpy(), fit.unique_death_times)
        assert_allclose(predicted.chf.loc[own.index[0]], hazard, atol=1e-13)
    assert_allclose(predicted.survival, np.exp(-predicted.chf))
    assert_allclose(fit.predict(bag, type="risk").predictions, predicted.chf.sum(axis=1))


def test_the_time_points_do_not_change_the_trees():
    fine, coarse = (ranger(FORMULA, VETERAN, 3, random_state=1, time_interest=t) for t in (None, 3))
    assert treeInfo(fine, 3).equals(treeInfo(coarse, 3))


def test_the_out_of_bag_figures_come_from_the_trees_that_left_a_row_out():
    rows = table(70, 2)
    fit = ranger(FORMULA, rows, 4, keep_inbag=True, random_state=1)
    each = np.ma.array(fit.predict(rows, predict_all=True).chf)
    each.mask = np.broadcast_to(fit.inbag_counts.T[:, None] > 0, each.shape)
    assert_allclose(fit.chf, each.mean(axis=2).filled(np.nan), atol=1e-13)
    assert_allclose(fit.risk, fit.chf.sum(axis=1, skipna=False))
    assert fit.risk.isna().any()
    expected = harrell(rows.time, rows.status, fit.risk.to_numpy())
    assert fit.prediction_error == pytest.approx(1 - expected)


@pytest.mark.parametrize("importance", ["impurity", "impurity_corrected", "permutation"])
def test_importance_finds_the_one_predictor(importance):
    fit = ranger(FORMULA, table(300, 3), 40, importance=importance, random_state=1)
    assert fit.variable_importance.idxmax() == "a"


def test_noise_shows_no_skill():
    rng = np.random.default_rng(1)
    rows = table(900, 4).assign(a=pd.Categorical(rng.integers(0, 90, 900)))
    assert abs(ranger(FORMULA, rows, 60, random_state=1).prediction_error - 0.5) < 0.04


def test_a_factor_is_split_into_the_levels_of_high_and_low_hazard():
    rng = np.random.default_rng(1)
    g = rng.integers(0, 6, 400)
    rows = pd.DataFrame({"g": pd.Categorical(g), "time": rng.exponential(1 + 19 * (g % 2))})
    fit = ranger("Surv(time) ~ g", rows, 1, max_depth=1, random_state=1)
    assert treeInfo(fit).splitval[0] in ("1,3,5", "2,4,6")


def test_the_trees_store_no_more_steps_than_their_bags_have_events():
    rows = table(500, 5, 9)
    fit = ranger(FORMULA, rows, 5, keep_inbag=True, random_state=1)
    n_events = np.count_nonzero(fit.inbag_counts[:, rows.status])
    assert len(kept_trees(fit._fitted).leaf_vectors) == n_events


def test_every_way_of_giving_the_response_gives_one_forest():
    how, d = {"num_trees": 5, "random_state": 1}, VETERAN
    structured = np.rec.fromarrays([d.status == 1, d.time], names=["died", "days"])
    fits = [
        ranger("survival::Surv(event = status, time = time) ~ .", d, num_threads=1, **how),
        ranger(FORMULA, d.assign(status=d.status + 1), **how),
        ranger(
            "Surv(time, status == 'x') ~ .", d.assign(status=np.where(d.status, "x", "o")), **how
        ),
        ranger(dependent_variable_name="time", status_variable_name="status", data=d, **how),
        ranger(x=X, y=Surv(d.time, d.status), **how),
        ranger(x=X, y=d[["time", "status"]].to_numpy(), **how),
        ranger(x=X, y=structured, **how),
        ranger(x=X.set_axis(X.index[::-1]), y=Surv(d.time.array, d.status.array), **how),
        RandomSurvivalForest(5, random_state=1).fit(X, structured).forest_,
    ]
    for fit in fits:
        assert_array_equal(fit.chf, ranger(FORMULA, d, **how).chf)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": lambda d: d.time - 5}, "'time' is negative"),
        ({"time": lambda d: d.time.mask(d.time == 1)}, "'time'.*2"),
        ({"time": "long"}, "'time' holds text"),
        ({"status": lambda d: d.status.mask(d.time == 1)}, "'status'.*2"),
        ({"status": lambda d: d.index % 3}, "'status' holds numbers: 0, 1"),
        ({"status": 0}, "'status' shows no event"),
    ],
)
def test_a_bad_response_is_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ranger(FORMULA, VETERAN.assign(**change), 2)


def test_no_part_of_the_response_may_be_a_predictor():
    with pytest.raises(ValueError, match="'status' is on both sides"):
        ranger("Surv(time, status) ~ status + karno", VETERAN, 2)
    with pytest.raises(ValueError, match="would predict itself"):
        ranger(x=VETERAN.drop(columns="status"), y=Surv(VETERAN.time, VETERAN.status))


@pytest.mark.parametrize("seeding", [{"seed": 1}, {"random_state": 1}])
def test_the_curves_outlast_every_kind_of_file(seeding, tmp_path):
    fit = ranger(FORMULA, VETERAN, 30, **seeding)
    prf.save(fit, tmp_path / "fit.prf")
    prf.saveRDS(fit, tmp_path / "fit.rds")
    files = prf.load(tmp_path / "fit.prf"), prf.readRDS(tmp_path / "fit.rds")
    for loaded in (*files, pickle.loads(pickle.dumps(fit))):
        assert_allclose(loaded.chf, fit.chf, atol=1e-13)
        assert_allclose(loaded.predict(X).survival, fit.predict(X).survival)
        assert repr(loaded).partition("Type")[2] == repr(fit).partition("Type")[2]


def test_growing_gives_the_forest_of_one_fit():
    grown = prf.grow(ranger(FORMULA, VETERAN, 4, random_state=1), 4)
    assert_allclose(grown.chf, ranger(FORMULA, VETERAN, 8, random_state=1).chf)
    with pytest.raises(ValueError, match="different time points"):
        prf.combine(grown, ranger(FORMULA, VETERAN, 4, time_interest=5))


def test_a_seed_does_not_move_late_events_to_the_last_time_point():
    how = {"replace": False, "sample_fraction": 1, "min_node_size": 200, "oob_error": False}
    fit = ranger(FORMULA, VETERAN, 1, time_interest=[30, 100], seed=1, **how)
    expected = nelson_aalen(VETERAN.time, VETERAN.status == 1, [30, 100])
    assert_allclose(fit.predict(X[:1]).chf.iloc[0], expected)


def test_plot_draws_each_curve_from_one():
    import matplotlib.pyplot as plt

    predicted = ranger(FORMULA, VETERAN, 5, random_state=1).predict(X[:2])
    prf.plot(predicted)
    drawn = [line.get_ydata() for line in plt.gca().lines]
    assert_array_equal(drawn, np.column_stack([[1, 1], predicted.survival]))


def test_the_estimator_scores_by_concordance_and_gives_curves_as_functions():
    rows, new = table(80, 6), table(40, 7)
    model = RandomSurvivalForest(20, sampsize=29, random_state=1)
    model.fit(rows[["a", "b"]], Surv(rows.time, rows.status))
    x, y, times = new[["a", "b"]], Surv(new.time, new.status), model.unique_times_
    assert model.score(x, y) == pytest.approx(harrell(new.time, new.status, model.predict(x)))
    assert model.forest_._fitted.params.sampsize == 29
    values, curve = model.predict_survival_function(x, True), model.predict_survival_function(x)[3]
    assert_array_equal(curve([-1, *times, *times + 0.5]), [1, *values[3], *values[3]])
    assert pickle.loads(pickle.dumps(model)).forest_.chf is None


def test_saved_forests_combine_and_grow_as_the_fits_do():
    parts = [ranger(FORMULA, VETERAN, 3, random_state=seed) for seed in (1, 2)]
    pooled = prf.combine(*pickle.loads(pickle.dumps(parts)))
    assert_allclose(pooled.chf, prf.combine(*parts).chf, atol=1e-13)
    model = RandomSurvivalForest(3, random_state=1).fit(X, Surv(VETERAN.time, VETERAN.status))
    grown = prf.grow(pickle.loads(pickle.dumps(model)), 3, data=X)
    assert grown.oob_score_ == prf.grow(model, 3).oob_score_


def test_rows_taken_from_a_response_keep_their_meaning():
    assert Surv([5, 8, np.nan, 3], [2, 1, 2, np.nan]).status[:3].tolist() == [1, 0, 1]


def test_the_estimator_s_survival_is_kaplan_and_meier_s():
    time, died, days = VETERAN.time, VETERAN.status == 1, pd.to_timedelta([30, 400], unit="D")
    model = RandomSurvivalForest(1, replace=False, sampsize=137, nodesize=200, time_interest=days)
    model.fit(X, Surv(pd.to_timedelta(time, unit="D"), died))
    shares = {t: 1 - (died & (time == t)).sum() / (time >= t).sum() for t in time[died]}
    expected = [np.prod([s for t, s in shares.items() if t <= end]) for end in (30, 400)]
    assert_allclose(model.predict_survival_function(X[:1], True)[0], expected)
