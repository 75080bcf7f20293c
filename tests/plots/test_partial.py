"""How `partialPlot` reads several predictors, and labels several curves."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from tests.explain.test_vimp import table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_grid_of_partial_plots_has_each_curve_and_the_effect_of_a_missing_value():
    data = table(1, width=3).assign(x0=lambda d: d.x0.mask(d.x0 > 1))
    rf = prf.ranger("y ~ .", data, 50, random_state=1)
    curves = prf.partialPlot(rf, data)
    assert len(plt.gcf().axes) == 3
    assert_array_equal(curves["x1"].y, prf.partialPlot(rf, data, "x1", plot=False).y)
    assert curves["x1"].missing is None
    assert_allclose(curves["x0"].missing, rf.predict(data.assign(x0=np.nan)).predictions.mean())


def test_two_names_may_be_in_an_array():
    rf = prf.randomForest("y ~ .", data := table(1), ntree=5, random_state=1)
    listed = prf.partialPlot(rf, data, ["x0", "x1"], plot=False, n_pt=3)
    found = prf.partialPlot(rf, data, np.array(["x0", "x1"]), plot=False, n_pt=3)
    assert_array_equal(found.y, listed.y)


def test_the_axis_names_no_class_once_it_has_the_curves_of_two():
    data = table(1).assign(y=lambda d: (d.y > 0).astype(int))
    models = {
        "Centred log probability": prf.autoForest("factor(y) ~ .", data, random_state=1),
        "Mean log odds": prf.gbm("y ~ .", "bernoulli", data, n_trees=5, random_state=1),
    }
    for measure, model in models.items():
        prf.partialPlot(model, data, "x0", 0, n_pt=3)
        assert plt.gca().get_ylabel() == f"{measure} of 0"
        prf.partialPlot(model, data, "x0", 1, n_pt=3, add=True)
        assert plt.gca().get_ylabel() == measure
