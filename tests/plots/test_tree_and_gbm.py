"""The pictures of tree and gbm."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pyrandomforest import gbm, gbm_perf, load_dataset, plot, prune_tree, summary, text, tree

CARSEATS = load_dataset("Carseats")


@pytest.fixture(scope="module")
def grown():
    return tree("Sales ~ .", CARSEATS)


@pytest.fixture(scope="module")
def boosted():
    return gbm("Sales ~ .", "gaussian", CARSEATS, n_trees=30, cv_folds=2, random_state=1)


def words():
    return [label.get_text() for label in plt.gca().texts]


def test_leaves_stand_in_order_under_their_parents(grown):
    pruned = prune_tree(grown, best=3)
    layout, dev = plot(pruned), pruned.frame["dev"]
    assert pruned.frame.index.tolist() == [1, 2, 4, 5, 3]
    assert layout.x.tolist() == [2.25, 1.5, 1, 2, 3]
    assert layout.y[:2] == pytest.approx([dev[1], dev[2] + dev[3]])
    assert plot(pruned, type="uniform").y.tolist() == [3, 2, 1, 1, 2]


def test_text_writes_the_left_conditions_and_the_leaves(grown):
    pruned = prune_tree(grown, best=3)
    plot(pruned)
    text(pruned, pretty=0)
    assert words() == ["ShelveLoc:\nBad, Medium", "Price\n< 105.5", "8.189", "6.019", "10.210"]
    plot(pruned)
    text(pruned, label="n", all=True)
    assert words() == ["ShelveLoc:\nac", "Price\n< 105.5", "400", "315", "108", "207", "85"]


@pytest.mark.parametrize("size", [None, (7, 5)], ids=["its own figure", "small axes"])
def test_no_labels_overlap(size, grown):
    plot(grown, ax=size and plt.subplots(figsize=size)[1])
    text(grown, pretty=0)
    plt.gcf().canvas.draw()
    boxes = [label.get_window_extent() for label in plt.gca().texts]
    assert len(boxes) == len(grown.frame)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_dollars_are_not_read_as_mathematics():
    priced = tree("y ~ .", {"$x^$": np.arange(20), "y": ["$_$"] * 10 + ["b"] * 10})
    plot(priced)
    text(priced)
    assert words() == ["\\$x^\\$\n< 9.5", "\\$_\\$", "b"]


def test_text_needs_its_own_tree_drawn(grown):
    plot(prune_tree(grown, best=2))
    with pytest.raises(ValueError, match=r"Call plot\(tree\) first"):
        text(grown)


def test_a_sequence_is_drawn_as_loss_by_size(grown):
    sequence = prune_tree(grown)
    plot(sequence, order="decreasing")
    assert plt.gca().lines[0].get_ydata().tolist() == sequence.dev[::-1].tolist()
    assert plt.gca().xaxis_inverted()


def test_influence_is_drawn_largest_first(boosted):
    table = summary(boosted, cBars=3)
    assert [bar.get_width() for bar in plt.gca().patches] == table["rel.inf"][:3].tolist()
    assert [tick.get_text() for tick in plt.gca().get_yticklabels()] == table["var"][:3].tolist()


def test_gbm_perf_draws_the_losses_and_its_choice(boosted):
    best = gbm_perf(boosted, oobag_curve=True)
    training, held_out, _, choice = plt.gca().lines
    assert training.get_ydata().tolist() == boosted.train_error.tolist()
    assert held_out.get_ydata().tolist() == boosted.cv_error.tolist()
    assert choice.get_xdata()[0] == best
    gbm_perf(boosted, oobag_curve=True, overlay=False)
    assert len(plt.gcf().axes) == 2


def test_a_factor_and_a_number_give_a_curve_for_each_level(boosted):
    grid = plot(boosted, i=["ShelveLoc", "Price"])
    for line, (_, part) in zip(plt.gca().lines, grid.groupby("ShelveLoc"), strict=True):
        assert line.get_xydata().tolist() == part[["Price", "y"]].to_numpy().tolist()


def test_two_numbers_give_a_heat_map(boosted):
    grid = plot(boosted, ["Age", "Price"], continuous_resolution=5)
    expected = grid.pivot(index="Price", columns="Age", values="y")
    assert plt.gcf().axes[0].collections[0].get_array().tolist() == expected.to_numpy().tolist()


def test_dates_and_durations_are_drawn():
    wait = pd.to_timedelta(CARSEATS.Age, "D")
    table = CARSEATS.assign(wait=wait, day=pd.Timestamp("2020-01-01", tz="Europe/Paris") + wait)
    grid = plot(gbm("Sales ~ day + wait", "gaussian", table, n_trees=5), ["day", "wait"])
    assert (grid.day.min(), grid.wait.max()) == (table.day.min(), wait.max())
    assert plt.gcf().axes[0].get_ylabel() == "wait (days)"


def test_nothing_is_drawn_unasked(boosted):
    plot(boosted, return_grid=True)
    summary(boosted, plotit=False)
    gbm_perf(boosted, plot_it=False)
    assert not plt.get_fignums()
