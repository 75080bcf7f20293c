"""margin, outlier, classCenter and the scaling of proximities."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pyrandomforest import classCenter, margin, outlier, randomForest, runif, set_seed
from pyrandomforest.packages.randomforest.diagnostics import scale_proximity

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def test_a_row_never_out_of_bag_has_no_margin(engine, X, Y):
    labels = [f"row {i % 7}" for i in range(150)]
    rf = randomForest(X.set_axis(labels), Y.set_axis(labels), ntree=5, **engine())
    votes = [row for _, row in rf.votes.iterrows()]
    expected = [row[true] - row.drop(true).max() for row, true in zip(votes, Y, strict=True)]
    assert margin(rf).index.tolist() == labels
    assert margin(rf).isna().sum() == (rf.oob_times == 0).sum() > 0
    np.testing.assert_array_equal(margin(rf), expected)


def test_a_table_of_votes_is_matched_by_label():
    votes = pd.DataFrame({"b": [1, 1, 0], "a": [1, 0, 0], "c": [0, 1, 0]}, ["x", "y", "z"])
    observed = pd.Series(["a", "b", "c"], ["z", "y", "x"])
    np.testing.assert_array_equal(margin(votes, observed), [-0.5, 0, np.nan])
    assert margin(np.array([[3, 1], [3, 1]]), ["yes", "no"]).tolist() == [-0.5, 0.5]
    assert list(pickle.loads(pickle.dumps(margin(votes, observed))).observed) == ["c", "b", "a"]
    with pytest.raises(ValueError, match="observed holds 'd'"):
        margin(votes, ["a", "b", "d"])
    with pytest.raises(ValueError, match="2 values for 3 rows"):
        margin(votes, ["a", "b"])
    with pytest.raises(TypeError, match="needs observed"):
        margin(votes)


def test_a_regression_has_no_margin(boston):
    with pytest.raises(ValueError, match="is regression"):
        margin(randomForest("medv ~ .", boston, ntree=2))


def outliers_by_hand(proximity, classes):
    def standardised(raw):
        off = raw - raw.median()
        return off / (1.4826 * off.abs().median() or 1.2533 * off.abs().mean() or 1)

    same = np.equal.outer(classes, classes)
    raw = pd.Series(len(classes) / (proximity**2 * same).sum(axis=1))
    return raw.groupby(classes).transform(standardised)


@pytest.mark.parametrize("oob_prox", [True, False])
def test_outlier_is_finite_where_most_of_a_class_is_alike(engine, X, Y, oob_prox):
    rf = randomForest(X.iloc[:, 2:], Y, ntree=60, proximity=True, oob_prox=oob_prox, **engine())
    assert np.isfinite(outlier(rf)).all()
    expected = outliers_by_hand(rf.proximity, Y.cat.codes.to_numpy())
    np.testing.assert_allclose(outlier(rf), expected, atol=1e-9)


@pytest.mark.parametrize("order", ["C", "F"])
def test_outlier_of_large_classes_with_few_neighbours(order):
    rng, classes = np.random.default_rng(1), np.arange(700) % 2
    proximity = np.eye(700) + rng.random((700, 700)) * (rng.random((700, 700)) < 0.1)
    found = outlier(np.asarray(proximity, order=order), classes)
    np.testing.assert_allclose(found, outliers_by_hand(proximity, classes), atol=1e-9)


def test_the_mean_deviation_stands_in_and_a_lone_row_scores_0():
    proximity = np.eye(5)
    proximity[:3, :3] = 1
    assert outlier(proximity, list("aaaab")).tolist() == pytest.approx([0, 0, 0, 4 / 1.2533, 0])


def test_an_unsupervised_forest_is_one_class(engine, X):
    rf = randomForest(X, ntree=30, **engine())
    np.testing.assert_allclose(outlier(rf), outliers_by_hand(rf.proximity, np.zeros(150)))


def test_proximities_are_checked(X, Y):
    rf = randomForest(X, Y, ntree=2)
    for given, fault in [
        (rf, "proximity=True"),
        (rf.proximity, "proximity=True"),
        (X, "square"),
        (np.full((2, 2), np.nan), "missing"),
    ]:
        with pytest.raises(ValueError, match=fault):
            outlier(given)
    with pytest.raises(ValueError, match="150 rows, but prox is for 3"):
        classCenter(X, Y, np.eye(3))


def test_a_center_has_medians_and_commonest_levels(engine, iris, X, Y):
    rf = randomForest(X, Y, ntree=30, proximity=True, **engine())
    dated = iris.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(Y.cat.codes, "D"))
    centers = classCenter(dated, Y, rf, nNbr=150)
    assert centers.Species.tolist() == centers.index.tolist() == list(Y.unique())
    assert centers.day.dt.day.tolist() == [1, 2, 3]
    np.testing.assert_allclose(centers.iloc[:, :4], X.groupby(Y, observed=True).median())


def test_one_neighbour_gives_a_row_of_the_class(engine, X, Y):
    rf = randomForest(X, Y, ntree=30, proximity=True, **engine())
    for label, center in classCenter(X, Y, rf.proximity, nNbr=1).iterrows():
        assert (X[label == Y] == center).all(axis=1).any()


def test_ties_are_drawn_only_after_set_seed():
    def center():
        return classCenter({"a": range(8)}, list("zzzzyyyy"), np.eye(8), nNbr=1).a.to_dict()

    assert list(center().items()) == [("z", 0), ("y", 4)]
    set_seed(1)
    untouched = runif(1)
    set_seed(1)
    assert len({center()["z"] for _ in range(10)}) > 1
    assert runif(1) != untouched


def test_classCenter_pairs_rows_by_label(X, Y):
    x, y = (each.set_axis(range(1000, 1150)) for each in (X, Y))
    rf = randomForest(x, y, ntree=30, proximity=True)
    shuffled = x.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(classCenter(shuffled, y, rf), classCenter(x, y, rf))


@pytest.mark.parametrize("rows", [12, 600])
@pytest.mark.parametrize("layout", ["scattered", "three equal clumps", "one clump"])
def test_scaling_recovers_points_on_a_plane(rows, layout):
    def distances(points):
        return np.linalg.norm(points[:, None] - points, axis=2)

    corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
    points = {
        "scattered": np.random.default_rng(0).random((rows, 2)) / 2,
        "three equal clumps": corners[np.arange(rows) % 3],
        "one clump": np.zeros((rows, 2)),
    }[layout]
    found = scale_proximity(1 - distances(points), 3, None)
    np.testing.assert_allclose(distances(found.points.to_numpy()), distances(points), atol=1e-9)
    np.testing.assert_allclose(found.eig[:3], (found.points**2).sum(), atol=1e-9)
