"""Partitions, folds and confusionMatrix. tests/cases/groups/caret.py holds them to R's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pyrandomforest import (
    confusionMatrix,
    createDataPartition,
    createFolds,
    factor,
    load_dataset,
    preProcess,
    runif,
    set_seed,
)

SPECIES = load_dataset("iris").Species
GUESS, TRUTH = list("yynnnynn"), list("ynnnyynn")
COUNTS = [[4, 1], [1, 2]]


def test_splits_are_stratified_and_leave_rs_stream_alone_with_random_state():
    set_seed(1)
    folds = createFolds(SPECIES, 5, list=False, random_state=1)
    parts = createDataPartition(SPECIES, 2, 0.7, list=False, random_state=1)
    assert runif(1)[0] == pytest.approx(0.2655087)
    assert (pd.crosstab(folds, SPECIES) == 10).all(axis=None)
    assert [np.bincount(part // 50).tolist() for part in parts.T] == [[35] * 3] * 2
    assert (parts[:, 0] != parts[:, 1]).any()


@pytest.mark.parametrize(
    "y", [SPECIES.tolist(), SPECIES.set_axis([0] * 150), pl.Series(SPECIES.tolist())], ids=type
)
def test_any_container_gives_the_same_positions(y):
    for split in (createFolds, createDataPartition):
        expected = split(SPECIES, list=False, random_state=1)
        np.testing.assert_array_equal(split(y, list=False, random_state=1), expected)


def test_a_constant_response_is_one_stratum():
    assert np.bincount(createFolds([2.5] * 9, 3, list=False)).tolist() == [0, 3, 3, 3]


def test_classes_are_dealt_in_alphabetical_order_whatever_their_case():
    lower, mixed = (np.repeat(names, 7) for names in (["b", "a", "c"], ["B", "a", "C"]))
    folds = [createFolds(y, 3, list=False, random_state=1) for y in (lower, mixed)]
    np.testing.assert_array_equal(*folds)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: createFolds([1.0, None, 2.0]), "missing or infinite in 1 rows"),
        (lambda: createFolds([1]), "at least two"),
        (lambda: createFolds(SPECIES, list=False, returnTrain=True), "needs list=True"),
        (lambda: createDataPartition(SPECIES, p=80), "at most 1"),
        (lambda: createDataPartition(SPECIES, p=0), "above 0"),
        (lambda: createDataPartition(load_dataset("iris")), "one column"),
    ],
)
def test_splitting_refuses(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "arguments",
    [
        (GUESS, TRUTH),
        (factor(GUESS, levels=["y", "n"]), factor(TRUTH)),
        (pl.Series(GUESS), np.array(TRUTH)),
        (pd.Series(GUESS, list("abcdefgh")), pd.Series(TRUTH, list("abcdefgh"))[::-1]),
        (np.array(GUESS) == "y", (np.array(TRUTH) == "y") * 1.0),
        (pd.crosstab(np.array(GUESS), np.array(TRUTH))[::-1],),
        (COUNTS,),
    ],
    ids=["text", "level order", "polars", "row order", "bool and float", "crosstab", "counts"],
)
def test_classes_are_matched_by_label(arguments):
    result = confusionMatrix(*arguments)
    assert result.table.to_numpy().tolist() == COUNTS
    assert result.byClass["Sensitivity"] == 4 / 5


def test_a_class_on_one_side_only_gets_a_row_and_a_column():
    guess, truth = np.array(list("bbbb")), np.array(list("abab"))
    for result in (confusionMatrix(guess, truth), confusionMatrix(pd.crosstab(guess, truth))):
        assert result.table.to_numpy().tolist() == [[0, 0], [2, 2]]
    assert confusionMatrix(truth, guess).table.to_numpy().tolist() == [[0, 2], [0, 2]]


def test_text_truth_takes_the_predictions_order_of_classes():
    assert confusionMatrix(factor(GUESS, levels=["y", "n"]), TRUTH).positive == "y"


def test_missing_classes_are_left_out_aloud():
    with pytest.warns(UserWarning, match="2 rows with a missing class"):
        result = confusionMatrix([*GUESS, None, "y"], [*TRUTH, "y", None])
    assert result.table.to_numpy().tolist() == COUNTS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.2, 0.9], [0, 1]), "fractions, not classes"),
        ((GUESS, [0, 1] * 4), "Give both one coding"),
        ((GUESS, TRUTH[1:]), "8 values, but reference has 7"),
        ((GUESS, TRUTH, "Y"), "positive holds 'Y', not among the classes 'n', 'y'"),
        ((["a"], ["a"]), "two classes"),
        ((GUESS,), "needs data and reference"),
        (([[1, 2, 3], [4, 5, 6]],), "must be square"),
        ((pd.DataFrame({"a": [2, 0], "b": [0, 2], "class.error": 0}, ["a", "b"]),), "only counts"),
        ((pd.crosstab(np.array(GUESS), np.array(TRUTH), margins=True),), "totals"),
        ((range(2000), range(2000)), "the limit is 1,024"),
    ],
)
def test_confusionmatrix_refuses(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        confusionMatrix(*arguments)


def test_steps_learned_from_an_array_apply_to_it_although_one_removes_a_column():
    table = np.c_[np.arange(9.0), np.ones(9), np.arange(9.0) ** 2]
    centred = preProcess(table, ["zv", "center"]).predict(table)
    np.testing.assert_allclose(centred, (table - table.mean(axis=0))[:, [0, 2]])
