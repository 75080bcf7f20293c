"""The call, the choice of engine, and what a fit shows."""

import html.parser
import io
import sys

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import load_dataset, predict, randomForest, ranger, runif, set_seed
from pyrandomforest._util import messages
from tests.forests import KINDS, assert_same_forest, forest_of
from tests.trees.reference import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.mark.parametrize("kind", KINDS)
def test_one_random_state_gives_one_forest_for_any_n_jobs(kind):
    alone = forest_of(kind, 40, random_state=7, n_jobs=1)
    for n_jobs in (2, 5):
        assert_same_forest(forest_of(kind, 40, random_state=7, n_jobs=n_jobs), alone)
    assert not alone.importance.equals(forest_of(kind, 40, random_state=8).importance)


def test_random_state_picks_the_parallel_engine_and_leaves_the_stream_alone():
    set_seed(1)
    rf = forest_of("classification", random_state=1)
    predict(rf, mixed_table(90, 5, 3))
    assert rf.engine == "parallel"
    assert round(runif(1)[0], 10) == 0.2655086631
    assert forest_of("classification").engine == "R"
    set_seed(None)
    assert forest_of("classification").engine == "parallel"


def test_every_form_of_the_call_gives_the_same_forest():
    table, settings = mixed_table(80, 1), {"ntree": 4, "random_state": 1}
    expected = randomForest("y ~ .", table, **settings)
    for rf in (
        randomForest(formula="y ~ .", data=table, **settings),
        randomForest(table, formula="y ~ .", **settings),
        randomForest(data=table, x="y ~ .", **settings),
        randomForest(table.drop(columns="y"), table.y, **settings),
        randomForest(y=table.y, x=table.drop(columns="y"), **settings),
    ):
        assert_same_forest(rf, expected)


def test_the_call_shows_settings_as_given_and_data_by_shape():
    iris = load_dataset("iris")
    sizes = {"setosa": 5, "versicolor": 6, "virginica": 7}
    rf = randomForest("Species ~ .", iris, ntree=500, sampsize=sizes, subset=range(5, 150))
    assert rf.call == (
        "randomForest(formula = Species ~ ., data = <150 x 5>, ntree = 500, "
        'sampsize = {"setosa": 5, "versicolor": 6, "virginica": 7}, subset = <145 values>)'
    )
    assert repr(rf) == str(rf)


def test_fields_answer_to_r_names():
    rf = forest_of("classification", random_state=1)
    assert rf["err.rate"].equals(rf.err_rate)
    assert rf["test"]["err.rate"].columns[0] == "Test"
    assert rf["mse"] is None
    with pytest.raises(KeyError, match="err_rate"):
        rf["error.rate"]
    with pytest.raises(AttributeError, match="Did you mean 'err_rate'"):
        _ = rf.err.rate


def test_changing_a_result_does_not_change_the_forest():
    rf, fresh = (forest_of("classification", random_state=1, norm_votes=False) for _ in range(2))
    for table in (rf.votes, rf.err_rate, predict(rf, type="vote", norm_votes=False)):
        table.iloc[:] = 0
    rf.oob_times[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        rf.inbag[:] = 0
    for labels in (rf.predicted, rf.y, predict(rf)):
        labels.iloc[:] = "u"
    assert_same_forest(type(rf)(rf._fitted), fresh)


@pytest.mark.parametrize("power", [-480, 480])
def test_importance_scales_with_a_tiny_or_huge_response(power):
    table, settings = mixed_table(80, 1), {"ntree": 9, "importance": True, "random_state": 1}
    plain = randomForest("y ~ .", table, **settings)
    scaled = randomForest("y ~ .", table.assign(y=np.ldexp(table.y, power)), **settings)
    pd.testing.assert_frame_equal(np.ldexp(scaled.importanceSD, -2 * power), plain.importanceSD)


def test_labels_stay_text_in_a_notebook():
    labels = ["<script>alert(1)</script>", "$a & b$"]
    table = pd.DataFrame({"<b>": range(40), "y": np.repeat(labels, 20)})
    tags, text = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(randomForest("y ~ `<b>`", table, ntree=20)._repr_html_())
    assert not tags & {"script", "b"}
    assert all(label in "".join(text) for label in [*labels, "`<b>`", "OOB estimate"])
    assert not any(run.count("$") > 1 for run in text)


@pytest.mark.parametrize(("terminal", "wait"), [(True, -1), (False, -1), (True, 1e9)])
def test_only_a_long_fit_in_a_terminal_shows_a_bar(monkeypatch, terminal, wait):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(messages, "QUIET_SECONDS", wait)
    forest_of("regression", 33)
    assert ("/33" in screen.getvalue()) == (terminal and wait < 0)
    ranger("Species ~ .", load_dataset("iris"), num_trees=34, verbose=False)
    assert "/34" not in screen.getvalue()
