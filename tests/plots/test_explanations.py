"""What the plots of SHAP values and of partial dependence put on their axes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from pyrandomforest import gbm, load_dataset, partialPlot, plot, randomForest, shap_values
from pyrandomforest.plots.shap import _swarm

SEATS = load_dataset("Carseats")[100:160]


@pytest.fixture(scope="module")
def explained():
    data = SEATS.assign(Price=SEATS.Price.mask(SEATS.index < 105), **{"$Age$": SEATS.Age})
    terms = "Price + ShelveLoc + `$Age$` + Income"
    model = gbm(f"Sales ~ {terms}", "gaussian", data, n_trees=30, n_minobsinnode=3, random_state=1)
    return shap_values(model, data)


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_beeswarm_has_a_dot_for_each_value_under_the_most_important_names(explained):
    ax = plt.gca()
    assert plot(explained, n_var=3, ax=ax) is None
    top = explained.values.abs().mean().nlargest(3).index
    assert names(ax) == [name.replace("$", r"\$") for name in top]
    for place, (name, dots) in enumerate(zip(top, ax.collections, strict=True)):
        assert dots.get_offsets()[:, 0].tolist() == explained.values[name].tolist()
        assert np.abs(dots.get_offsets()[:, 1] - place).max() < 0.5


def test_a_waterfall_runs_from_the_base_value_to_the_prediction(explained):
    plot(explained, row=102, n_var=2)
    bars, base = plt.gca().patches[::-1], explained.base_value
    ends = [bar.get_x() + bar.get_width() for bar in bars]
    assert [bar.get_x() for bar in bars] == pytest.approx([base, *ends[:-1]])
    assert ends[-1] == pytest.approx(base + explained.values.loc[102].sum())
    assert names(plt.gca())[-1] == "2 other predictors"
    plot(explained, row=102)
    assert "Price = missing" in names(plt.gca())
    with pytest.raises(ValueError, match=r"0 rows have the label 0\. The first row's is 100"):
        plot(explained, row=0)


def test_a_dependence_plot_marks_missing_values_at_the_edge(explained):
    plot(explained, "Price")
    dots, marks = plt.gca().collections
    expected = np.column_stack([SEATS.Price, explained.values.Price])
    np.testing.assert_array_equal(dots.get_offsets(), expected[5:])
    assert [line[0, 1] for line in marks.get_segments()] == expected[:5, 1].tolist()
    plot(explained, "ShelveLoc")
    across = plt.gca().collections[0].get_offsets()[:, 0]
    assert across.round().tolist() == SEATS.ShelveLoc.cat.codes.tolist()


def test_partial_dependence_draws_rows_and_pairs_and_prints_no_array():
    rf = randomForest("US ~ .", SEATS, ntree=20, random_state=1)
    curve = partialPlot(rf, SEATS, "Price", prob=True, ice=True)
    colours = [line.get_color() for line in plt.gca().lines]
    assert colours[0] not in colours[1:]
    mean, *rows = plt.gca().lines
    np.testing.assert_array_equal(mean.get_ydata(), curve.y)
    np.testing.assert_array_equal([row.get_ydata() for row in rows], curve.individual)
    assert plt.gca().get_ylabel() == "Mean probability of No"
    assert repr(curve) == f"<Partial dependence at {len(curve.x)} points, in .x and .y>"
    surface = partialPlot(rf, SEATS, ["Price", "Age"], n_pt=4, ax=(ax := plt.subplots()[1]))
    np.testing.assert_array_equal(ax.collections[0].get_array(), surface.y.T)
    curves = partialPlot(rf, SEATS, ["ShelveLoc", "Price"], n_pt=4)
    np.testing.assert_array_equal([line.get_ydata() for line in plt.gca().lines], curves.y)


def test_a_pile_of_equal_values_stays_in_its_own_row_on_both_sides():
    for count in range(1, 30):
        assert np.abs(_swarm(np.zeros(count), 1)).max() < 0.5
