"""`vimp` and `Boruta` on tables whose truth is known."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

import pyrandomforest as prf
from tests.engine.test_clusters import subjects
from tests.test_every_model import DATA, KINDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(seed, n_rows=200, width=6):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n_rows, width))).add_prefix("x")
    return x.assign(y=2 * x.x0 + x.x1 + rng.normal(size=n_rows))


def measured(data, **options):
    return prf.vimp(
        prf.randomForest("y ~ .", data, ntree=50, random_state=1, **options), random_state=1
    )


def test_the_intervals_are_as_wide_as_new_samples_vary():
    found = [measured(table(seed)) for seed in range(15)]
    values, half = (np.array([each[k] for each in found]) for k in ("importance", "upper"))
    half -= values
    assert 0.7 < half[:, 0].mean() / (2.05 * values[:, 0].std(ddof=1)) < 1.6
    assert (values > half)[:, 0].all()
    assert np.mean(abs(values[:, 2:]) > half[:, 2:]) <= 0.07


def test_a_subject_s_useless_traits_seem_to_matter_only_by_row():
    tables = [subjects(seed) for seed in range(5)]
    assert (measured(tables[0].drop(columns="who")).lower > 0).all()
    assert sum((measured(each, clusters="who").lower > 0).sum() for each in tables) <= 1


def test_a_group_is_shuffled_as_one():
    data = table(1, 1500, 2).assign(copy=lambda d: d.x0)
    rf = prf.randomForest("y ~ .", data, ntree=50, mtry=2, random_state=1)
    groups = {"both": ["x0", "copy"], "one": "x0", "x1": ["x1"]}
    found = prf.vimp(rf, groups=groups, random_state=1).importance
    assert_allclose(found[["both", "x1"]], [8, 2], rtol=0.2)  # Twice each term's variance.
    assert found["one"] < found["both"] / 2


FORESTS = [k for k, v in KINDS.items() if v.manual == "a forest" and not v.from_r]


@pytest.mark.parametrize("kind", FORESTS)
def test_every_forest_gives_the_same_on_any_threads_and_once_loaded(kind, tmp_path):
    model = KINDS[kind].fit(1, tmp_path)
    found = prf.vimp(model, random_state=1, n_jobs=1)
    assert (found.importance.idxmax(), found.index.tolist()) == ("a", ["b", "a", "g"])
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(prf.vimp(loaded, DATA, random_state=1, n_jobs=3), found)


def test_large_nodes_do_not_make_noise_significant():
    found = prf.vimp(prf.ranger("y ~ .", table(1), 50, min_node_size=110, seed=1), random_state=1)
    assert (found.lower > 0).tolist() == [True, True, False, False, False, False]


def test_too_few_clusters():
    with pytest.raises(ValueError, match="at least 10 clusters that count, but there are 9"):
        measured(subjects(1, 9), clusters="who")


def test_the_picture_shows_each_interval():
    prf.plot(found := measured(table(1)))
    ends = [segment[:, 0] for segment in plt.gca().collections[0].get_segments()]
    assert_array_equal(ends, found.sort_values("importance", ascending=False)[["lower", "upper"]])


def test_boruta_decides_at_the_first_run_whose_hits_are_significant():
    found = prf.Boruta("y ~ .", table(1, width=12), maxRuns=25, num_trees=100, random_state=1)
    assert prf.getConfirmedFormula(found) == "y ~ x0 + x1"
    for name, decision in found.finalDecision.items():
        hits, expected = (found.ImpHistory[name] > found.ImpHistory.shadowMax).cumsum(), []
        for runs, count in enumerate(hits, 1):
            for side, word in ("greater", "Confirmed"), ("less", "Rejected"):
                expected += [word] * bool(binomtest(count, runs, 0.5, side).pvalue < 0.01 / 12)
        assert decision == [*expected, "Tentative"][0]
    assert prf.attStats(found).normHits["x0"] == 1
    prf.plot(found)
    assert plt.gca().get_yticklabels()[-1].get_text() == "x0"


def test_a_rough_fix_confirms_what_beats_the_best_shadow():
    found = prf.Boruta("y ~ .", table(1), 1e-9, maxRuns=11, num_trees=50, random_state=1)
    assert set(found.finalDecision) == {"Tentative"}
    assert prf.getSelectedAttributes(prf.TentativeRoughFix(found)) == ["x0", "x1"]


def test_boruta_by_cluster_confirms_no_trait_that_only_marks_a_subject():
    def confirmed(data, **options):
        found = prf.Boruta("y ~ .", data, maxRuns=15, num_trees=50, random_state=1, **options)
        return len(prf.getSelectedAttributes(found))

    assert confirmed(subjects(1).drop(columns="who")) == 3
    assert sum(confirmed(subjects(seed), clusters="who") for seed in range(5)) <= 2


def test_rfcv_says_which_predictors_each_step_kept():
    kept = prf.rfcv("y ~ .", table(1, width=8), ntree=50, random_state=1).kept
    assert kept.sum().tolist() == pytest.approx([8, 4, 2, 1])
    assert kept[2].tolist() == [1, 1, 0, 0, 0, 0, 0, 0]


def test_a_grid_of_partial_plots_has_each_curve_and_the_effect_of_a_missing_value():
    data = table(1, width=3).assign(x0=lambda d: d.x0.mask(d.x0 > 1))
    rf = prf.ranger("y ~ .", data, 50, random_state=1)
    curves = prf.partialPlot(rf, data)
    assert len(plt.gcf().axes) == 3
    assert_array_equal(curves["x1"].y, prf.partialPlot(rf, data, "x1", plot=False).y)
    assert curves["x1"].missing is None
    assert_allclose(curves["x0"].missing, rf.predict(data.assign(x0=np.nan)).predictions.mean())
