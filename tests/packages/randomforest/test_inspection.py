"""importance, getTree, treesize and varUsed."""

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import getTree, importance, predict, randomForest, treesize, varUsed

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def test_scaling_does_not_depend_on_the_responses_unit(engine, boston):
    def scaled(unit):
        data = boston.assign(medv=boston.medv * unit)
        return importance(randomForest("medv ~ .", data, ntree=20, importance=True, **engine()), 1)

    pd.testing.assert_frame_equal(scaled(2.0**-30), scaled(1))


def test_permutation_importance_must_have_been_measured(engine, X, Y):
    rf = randomForest(X, Y, ntree=5, **engine())
    for asked in ({"type": 1}, {"class_": "setosa"}):
        with pytest.raises(ValueError, match="importance=True"):
            importance(rf, **asked)
    assert importance(rf).columns.tolist() == ["MeanDecreaseGini"]


def test_a_class_alone_selects_its_column(engine, X, Y):
    rf = randomForest(X, Y.cat.rename_categories([2, 1, 0]), ntree=5, importance=True, **engine())
    pd.testing.assert_frame_equal(importance(rf, class_=0), importance(rf).iloc[:, [2]])
    with pytest.raises(ValueError, match="one of the classes 2, 1, 0"):
        importance(rf, class_=3)
    with pytest.raises(ValueError, match="not measured by class"):
        importance(rf, type=2, class_=0)


def test_the_function_scales_and_the_field_does_not(engine, boston):
    rf = randomForest("medv ~ .", boston, ntree=20, importance=True, **engine())
    expected = (rf.importance["%IncMSE"] / rf.importanceSD["%IncMSE"]).fillna(0)
    pd.testing.assert_series_equal(importance(rf)["%IncMSE"], expected)
    pd.testing.assert_frame_equal(importance(rf, scale=False), rf.importance)


def leaf_by_hand(tree, row):
    node = 1
    while tree.at[node, "status"] != -1:
        value, point = row[tree.at[node, "split var"]], tree.at[node, "split point"]
        left = int(point) >> int(value) & 1 if isinstance(value, str) else value <= point
        node = tree.at[node, "left daughter" if left else "right daughter"]
    return node


@pytest.mark.parametrize("levels", [5, 53, 150])
def test_getTree_can_be_followed_by_hand(engine, levels):
    rng = np.random.default_rng(0)
    codes = np.arange(300) % levels
    x = pd.DataFrame({"g": pd.Categorical.from_codes(codes, list(map(str, range(levels))))})
    x["z"] = rng.normal(size=300)
    rf = randomForest(x, rng.normal(size=levels)[codes] + x.z, ntree=2, maxnodes=9, **engine())
    tree, found = getTree(rf, 2, labelVar=True), predict(rf, x, nodes=True, predict_all=True)
    leaves = [leaf_by_hand(tree, row) for row in x.to_dict("records")]
    assert "g" in set(tree["split var"])
    assert leaves == found.nodes[2].tolist()
    assert tree.prediction[leaves].tolist() == found.individual[2].tolist()


def test_getTree_of_a_bare_root_and_of_no_tree(engine, boston):
    rf = randomForest("medv ~ .", boston, ntree=3, maxnodes=1, **engine())
    for labelled in (False, True):
        assert getTree(rf, labelVar=labelled).status.to_dict() == {1: -1}
    assert (treesize(rf).tolist(), varUsed(rf).sum(), varUsed(rf, count=False)) == ([1] * 3, 0, [])
    for k in (0, 4, 1.5):
        with pytest.raises(ValueError, match="from 1 to 3"):
            getTree(rf, k)


def test_sizes_and_counts_are_those_of_the_tables(engine, seats):
    rf = randomForest("Sales ~ .", seats, ntree=4, maxnodes=6, **engine())
    for k in range(1, 5):
        tree = getTree(rf, k, labelVar=True)
        used = tree["split var"].value_counts(sort=False)
        assert treesize(rf)[k - 1] == (tree.status == -1).sum()
        assert treesize(rf, terminal=False)[k - 1] == len(tree)
        assert varUsed(rf, by_tree=True)[k].to_dict() == used.to_dict()
        assert varUsed(rf, by_tree=True, count=False)[k - 1] == list(used.index[used > 0])
    assert varUsed(rf).equals(varUsed(rf, by_tree=True).sum(axis=1))


def test_varUsed_lists_each_column_once(engine, X, Y):
    rf = randomForest(X.iloc[:, 2:], Y, ntree=3, **engine())
    assert varUsed(rf, count=False) == ["Petal.Length", "Petal.Width"]


@pytest.mark.parametrize("function", [getTree, treesize, varUsed])
def test_the_trees_must_have_been_kept(function, X, Y):
    with pytest.raises(ValueError, match="keep_forest=True"):
        function(randomForest(X, Y, X, ntree=2))
    with pytest.raises(TypeError, match="such as a random forest, not DataFrame"):
        function(X)
