"""`Boruta` on tables whose truth is known."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import binomtest

import pyrandomforest as prf
from tests.engine.test_clusters import subjects
from tests.explain.test_vimp import table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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


@pytest.mark.parametrize("mtry", [np.int64(20), 20.0])
def test_an_mtry_of_any_type_shrinks_as_predictors_are_rejected(mtry):
    data, options = table(1, width=12), {"maxRuns": 25, "num_trees": 50, "random_state": 1}
    expected = prf.Boruta("y ~ .", data, mtry=20, **options).ImpHistory
    assert np.isfinite(expected.iloc[-1, :12]).sum() < 10
    assert prf.Boruta("y ~ .", data, mtry=mtry, **options).ImpHistory.equals(expected)
