"""`summary` of a forest, and the error for what is not ported."""

import pytest

from pyrandomforest import load_dataset, randomForest, summary, treesize
from pyrandomforest._util.arguments import unported_arguments


def test_a_forests_summary_has_its_sizes_and_ranked_predictors():
    rf = randomForest(
        "Species ~ .", load_dataset("iris"), ntree=40, importance=True, random_state=1
    )
    result, sizes = summary(rf), treesize(rf)
    assert result.leaves.tolist() == [sizes.min(), sizes.mean(), sizes.max()]
    assert result.importance["MeanDecreaseAccuracy"].is_monotonic_decreasing
    assert str(result).startswith(str(rf))


def test_data_is_sent_to_describe():
    with pytest.raises(TypeError, match="describe"):
        summary(load_dataset("iris"))


def test_an_unported_argument_is_refused_unless_it_is_none():
    @unported_arguments(loss="Use weights.")
    def prune(size):
        return size

    assert prune(3, loss=None) == 3
    with pytest.raises(ValueError, match=r"'loss' of prune\(\) is not ported from R. Use weights"):
        prune(3, loss=1)
