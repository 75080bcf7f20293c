"""`vimp` on tables whose truth is known."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from tests.engine.test_clusters import subjects
from tests.test_every_model import DATA, FOREST, KINDS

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


FORESTS = [k for k, v in KINDS.items() if v.family == FOREST]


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
