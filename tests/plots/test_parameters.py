"""R's graphical parameters, and long names."""

import matplotlib.pyplot as plt
import pytest

from pyrandomforest.plots.parameters import Graphics
from pyrandomforest.plots.style import axes, colour, legend, wrapped


def test_the_callers_parameters_come_before_the_defaults():
    given = {"main": "Mine", "ylab": "", "ylim": [1, 9], "log": "y", "type": "b", "pch": 2}
    look, ax = Graphics("plot", given | {"col": ["red", "blue"], "lty": 2, "lwd": 2}), axes(None)
    lines = [look.draw(ax, [1, 2], [3, 4], series) for series in range(3)]
    look.finish(ax, "Title", "Across", "Up")
    assert (ax.get_title(), ax.get_xlabel(), ax.get_ylabel()) == ("Mine", "Across", "")
    assert (ax.get_ylim(), ax.get_yscale(), ax.get_xscale()) == ((1, 9), "log", "linear")
    assert [line.get_color()[0] for line in lines] == [1, 0, 1]
    first = lines[0]
    assert (first.get_linestyle(), first.get_linewidth()) == ("--", 3)
    assert (first.get_marker(), first.get_markerfacecolor()) == ("^", "none")


@pytest.mark.parametrize(
    ("name", "rgb"),  # From R's col2rgb.
    [(1, (0, 0, 0)), ("gray50", (127,) * 3), ("red3", (205, 0, 0)), ("dark green", (0, 100, 0))],
)
def test_Rs_colours(name, rgb):
    assert [255 * part for part in colour(name)[:3]] == pytest.approx(rgb, abs=1)


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"xlabel": "a"}, "Did you mean 'xlab'"),
        ({"nvar": 3}, "Did you mean 'n_var'"),
        ({"col": "blurple"}, "not a colour"),
        ({"col": []}, "col is empty"),
        ({"pch": 26}, "at most 25"),
        ({"ylim": 1}, "two numbers"),
        ({"type": "line"}, "type must be one of"),
    ],
)
def test_a_wrong_parameter_is_named(given, fault):
    with pytest.raises((TypeError, ValueError), match=fault):
        Graphics("plot", given, ["n_var"])


def test_axes_are_checked():
    with pytest.raises(ValueError, match="no plot to add to"):
        axes(None, add=True)
    with pytest.raises(TypeError, match="ax must be matplotlib axes"):
        axes(plt.figure())


def test_a_long_name_keeps_both_ends():
    lines = wrapped("Question " + "very " * 50 + "long, part 7").split("\n")
    assert (len(lines), lines[0][:8], lines[-1][-6:]) == (3, "Question", "part 7")
    assert max(map(len, lines)) <= 28


def test_a_legend_says_when_it_is_cut_short():
    ax = axes(None)
    legend(ax, ax.plot([0], [0]) * 40, range(40))
    assert ax.get_legend().get_title().get_text() == "first 30 of 40"
    assert len(ax.get_legend().get_texts()) == 30
