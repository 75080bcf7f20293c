"""What each picture shows, read back from its axes."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pyrandomforest import (
    MDSplot,
    importance,
    load_dataset,
    margin,
    outlier,
    partialPlot,
    plot,
    randomForest,
    set_seed,
    tuneRF,
    varImpPlot,
)
from tests.pages import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

IRIS = load_dataset("iris")
X, Y = IRIS.iloc[:, :4], IRIS.Species


@pytest.fixture(params=[1, None], ids=["R", "parallel"])
def rf(request):
    set_seed(request.param)
    return randomForest(X, Y, X, Y, ntree=30, importance=True, proximity=True, keep_forest=True)


@pytest.fixture
def ax():
    return plt.subplots()[1]


def texts(items):
    return [item.get_text() for item in items]


def test_the_test_curve_is_drawn_and_returned(rf, ax):
    table = plot(rf, ax=ax)
    pd.testing.assert_frame_equal(table, rf.err_rate.assign(Test=rf.test.err_rate.Test))
    assert texts(ax.get_legend().get_texts()) == list(table)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], table.T)
    assert len(plt.get_fignums()) == 1


def test_a_regression_returns_its_mse(ax):
    alone, tested = (randomForest(X, Y.cat.codes + X.iloc[:, 0], t, ntree=9) for t in (None, X))
    np.testing.assert_array_equal(plot(alone), alone.mse)
    np.testing.assert_array_equal(plot(tested, ax=ax), tested.mse)
    assert ax.get_ylabel() == "Mean squared error"


def test_what_has_no_picture_is_told_what_has():
    with pytest.raises(TypeError, match=r"no picture of a Series.*plt\.scatter"):
        plot(Y, Y)
    with pytest.raises(ValueError, match="MDSplot"):
        plot(randomForest(X, ntree=2))


def test_varImpPlot_shows_all_the_columns_there_are(rf):
    table = varImpPlot(rf, n_var=10)
    pd.testing.assert_frame_equal(table, importance(rf).iloc[:, -2:])
    for panel, (name, values) in zip(plt.gcf().axes, table.items(), strict=True):
        shown = dict(zip(texts(panel.get_yticklabels()), panel.lines[0].get_xdata(), strict=True))
        assert (panel.get_xlabel(), shown) == (name, values.to_dict())
        assert list(shown.values()) == sorted(values, reverse=True)
        assert panel.yaxis_inverted()
    assert varImpPlot(randomForest(X.iloc[:, :1], Y, ntree=2)).shape == (1, 1)


def test_only_the_impurity_axis_of_varImpPlot_starts_at_zero(rf):
    table = varImpPlot(rf, n_var=2)
    accuracy, impurity = plt.gcf().axes
    low, high = sorted(table.MeanDecreaseAccuracy)[-2:]
    room = 0.05 * (high - low)
    assert accuracy.get_xlim() == pytest.approx((low - room, high + room))
    assert impurity.get_xlim()[0] <= 0


def test_varImpPlot_follows_a_class(rf, ax):
    assert list(varImpPlot(rf, n_var=2, class_="setosa", ax=ax)) == ["setosa"]
    assert list(ax.lines[0].get_xdata()) == importance(rf).setosa.nlargest(2).tolist()


def test_two_measures_divide_one_axes_or_take_two(rf):
    figure, (left, right) = plt.subplots(1, 2)
    varImpPlot(rf, ax=[left, right])
    assert (left.get_xlabel(), right.get_xlabel()) == ("MeanDecreaseAccuracy", "MeanDecreaseGini")
    varImpPlot(rf, ax=right)
    assert len(figure.axes) == 3
    with pytest.raises(ValueError, match="holds 3 axes, but this plot needs 2"):
        varImpPlot(rf, ax=figure.axes)


@pytest.mark.parametrize("sort", [True, False])
def test_margins_are_drawn_by_class(rf, ax, sort):
    margins = margin(rf)
    assert plot(margins, sort, ax=ax) is None
    assert texts(ax.get_legend().get_texts()) == rf.classes
    places = margins.rank(method="first", na_option="bottom") - 1 if sort else margins.index
    for line, label in zip(ax.lines[1:], rf.classes, strict=True):
        expected = pd.Series(margins.to_numpy(), places)[(label == Y).to_numpy()].sort_index()
        np.testing.assert_array_equal(line.get_data(), [expected.index, expected])


def test_outliers_are_drawn_as_on_Rs_help_page(rf, ax):
    plot(outlier(rf), type="h", col=np.array(["red", "green", "blue"])[Y.cat.codes], ax=ax)
    stems = ax.lines[-1]
    assert stems.get_color() == (0, 0, 1, 1)
    np.testing.assert_array_equal(stems.get_xydata()[1::3].T, [Y.index[100:], outlier(rf)[100:]])


def test_the_axis_names_the_class_until_there_are_two(rf):
    first = partialPlot(rf, X, "Petal.Width")
    ax = plt.gca()
    assert ax.get_ylabel() == "Centred log share of votes for setosa"
    second = partialPlot(rf, X, "Petal.Width", "virginica", add=True, rug=False)
    assert ax.get_ylabel() == "Centred log share of votes"
    assert texts(ax.get_legend().get_texts()) == ["setosa", "virginica"]
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], [first.y, second.y])
    (rug,) = ax.collections
    deciles = X["Petal.Width"].quantile(np.arange(1, 10) / 10)
    np.testing.assert_allclose([mark[0, 0] for mark in rug.get_segments()], deciles)


@pytest.mark.parametrize("ordered", [False, True])
def test_levels_label_the_axis(ax, ordered):
    data = IRIS.assign(Species=Y.cat.as_ordered() if ordered else Y)
    curve = partialPlot(randomForest("Sepal.Width ~ .", data, ntree=5), data, "Species", ax=ax)
    assert texts(ax.get_xticklabels()) == list(Y.cat.categories)
    drawn = ax.lines[-1].get_xydata()
    np.testing.assert_allclose(drawn, np.transpose([ax.get_xticks(), curve.y]), atol=1e-12)


def test_the_map_has_each_class_at_its_points(rf, ax):
    points = MDSplot(rf, pch=Y.cat.codes + 1, palette=["red", "blue", "black"], ax=ax).points
    for line, label in zip(ax.lines, rf.classes, strict=True):
        np.testing.assert_array_equal(line.get_xydata(), points[label == Y])
    assert [line.get_marker() for line in ax.lines] == ["o", "^", "+"]
    assert ax.lines[1].get_color() == (0, 0, 1, 1)
    with pytest.raises(ValueError, match="pch differs within a class"):
        MDSplot(rf, pch=np.arange(150) % 2)


@pytest.mark.parametrize(
    ("k", "pairs"),
    [(1, ["Row, Dim 1"]), (3, ["Dim 1, Dim 2", "Dim 1, Dim 3", "Dim 2, Dim 3"])],
)
def test_each_pair_of_dimensions_has_a_panel(k, pairs):
    MDSplot(randomForest(X, ntree=10), k=k)
    assert [f"{a.get_xlabel()}, {a.get_ylabel()}" for a in plt.gcf().axes if a.lines] == pairs


def test_tuneRF_draws_its_table(ax):
    table = tuneRF(X, Y, ntreeTry=5, trace=False, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), table)
    assert texts(ax.get_xticklabels()) == ["1", "2", "4"]


def test_names_are_never_read_as_mathematics():
    name = r"_$\nosuch{$"  # As mathematics this cannot be parsed, so drawing it would raise.
    y = Y.cat.rename_categories([name, "b", "c"]).rename(name + "y")
    x = X.assign(**{name: y.sample(frac=1, random_state=0).array})
    rf = randomForest(x, y, ntree=9, proximity=True, importance=True)
    plot(rf, main=name, xlab=name, ylab=name, sub=name)
    plot(margin(rf))
    varImpPlot(rf, class_=name)
    MDSplot(rf, y, pch="$")
    partialPlot(rf, x, name)
    partialPlot(rf, x, name, "b", add=True)
    assert texts(plt.gca().get_legend().get_texts()) == [r"_\$\nosuch{\$", "b"]
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()


def test_matplotlib_waits_for_the_first_picture():
    code = "import sys; from pyrandomforest import plot, rfcv; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"False"
