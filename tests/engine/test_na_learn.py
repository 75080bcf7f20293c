"""Everything that a forest offers, with missing values in its numbers and its factors."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pyrandomforest as prf
from pyrandomforest import combine, getTree, grow, na_learn, randomForest, set_seed
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.trees.reference import leaves_of, mixed_table, values_of, with_missing

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*never out of bag")
each_task = pytest.mark.parametrize("classes", [0, 2])


def messy(rows=120, seed=1, classes=0):
    return with_missing(mixed_table(rows, seed, classes, n_levels=6), seed)


def fit(table, ntree=20, **settings):
    settings = {"random_state": 1, "na_action": na_learn, **settings}
    return randomForest("y ~ .", table, ntree=ntree, **settings)


def slow_leaves(rf, table):
    """Return each tree's leaf and value for each row, as trees by rows."""
    forest, columns = forest_of(rf), [table[name] for name in "abgh"]
    x = np.array([*columns[:2], *((c.cat.codes + 1).where(c.notna()) for c in columns[2:])])
    leaves = leaves_of(kept_trees(forest), x, forest.schema.n_levels)
    return leaves, values_of(kept_trees(forest), leaves)


def test_the_default_error_offers_na_learn_only_where_it_would_help():
    with pytest.raises(ValueError, match=r"missing values in 'a'.*na_action=na_learn"):
        randomForest("y ~ .", messy())
    for call in (
        lambda: randomForest("a ~ .", messy()),
        lambda: prf.tree("y ~ .", messy(), na_action=prf.na_fail),
    ):
        with pytest.raises(ValueError, match="missing values") as raised:
            call()
        assert "na_learn" not in str(raised.value)
    with pytest.raises(ValueError, match="no na_learn"):
        prf.tree("y ~ .", messy(), na_action=na_learn)
    with pytest.raises(ValueError, match="The response 'a'"):
        randomForest("a ~ .", messy(), na_action=na_learn)


@each_task
def test_predictions_test_results_and_proximities_are_those_of_a_slow_walk(classes):
    table, new = messy(classes=classes), messy(40, 2, classes)
    rf = fit(table, xtest=new, ytest=new.y, keep_forest=True, keep_inbag=True, proximity=True)
    (leaves, values), (new_leaves, new_values) = slow_leaves(rf, table), slow_leaves(rf, new)
    out = np.asarray(rf.inbag).T == 0

    def mean(result):
        return result.votes.iloc[:, 1] if classes else result.predicted

    np.testing.assert_allclose(mean(rf), (values * out).sum(axis=0) / out.sum(axis=0))
    np.testing.assert_allclose(mean(rf.test), new_values.mean(axis=0))
    for n_rows in (3, 40):
        found = rf.predict(new.head(n_rows), "prob" if classes else "response")
        np.testing.assert_allclose(found["v"] if classes else found, mean(rf.test)[:n_rows])
    found = rf.predict(new, nodes=True, proximity=True)
    np.testing.assert_array_equal(found.nodes.T, new_leaves + 1)
    np.testing.assert_allclose(
        found.proximity, (new_leaves[:, None] == new_leaves[..., None]).mean(0)
    )
    both = out[:, None] & out[..., None]
    shared = ((leaves[:, None] == leaves[..., None]) & both).sum(0) / np.maximum(both.sum(0), 1)
    np.testing.assert_allclose(rf.proximity, shared)


@each_task
def test_importance_is_the_expected_loss_from_a_shuffle(classes):
    table = messy(60, classes=classes)
    rf = fit(table, 2, localImp=True, nPerm=400, keep_inbag=True)
    y, expected = (table.y.cat.codes if classes else table.y).to_numpy(), np.zeros((2, 4))
    for tree, rows in enumerate(np.flatnonzero(bag == 0) for bag in np.asarray(rf.inbag).T):
        own, donors = np.repeat(rows, len(rows)), np.tile(rows, len(rows))
        before = np.mean((slow_leaves(rf, table.iloc[rows])[1][tree] - y[rows]) ** 2)
        for j, name in enumerate("abgh"):
            pairs = table.iloc[own].assign(**{name: table[name].array[donors]})
            expected[tree, j] = np.mean((slow_leaves(rf, pairs)[1][tree] - y[own]) ** 2) - before
    found = prf.importance(rf, type=1, scale=False).iloc[:, 0]
    np.testing.assert_allclose(found, expected.mean(axis=0), atol=0.03 * np.var(y) + 0.005)


@pytest.mark.parametrize("name", ["a", "g"])
def test_a_column_that_tells_only_by_being_missing_is_found(name):
    table = mixed_table(200, 1, n_levels=6)
    blank = np.arange(200) % 3 == 0
    table = table.assign(**{name: table[name].mask(blank)}, y=blank * 10 + table.y / 100)
    rf = fit(table, mtry=4, localImp=True)
    assert rf.rsq[-1] > 0.99
    assert rf.importance.idxmax().tolist() == [name, name]
    assert np.nanmean(np.asarray(rf.localImportance), axis=1).argmax() == "abgh".index(name)


def test_getTree_shows_where_missing_values_go_only_if_they_can():
    rf, blank = fit(messy(), 3), messy().head(1).mask(np.ones((1, 5), bool))
    for k, leaf in rf.predict(blank, nodes=True).nodes.iloc[0].items():
        nodes, at = getTree(rf, k), 1
        while nodes.status[at] != -1:
            at = nodes["missing daughter"][at]
        assert at == leaf
    assert "missing daughter" not in getTree(fit(messy(), 3, na_action=prf.na_omit))


def test_an_unsupervised_forest_and_its_class_centres():
    table = messy(classes=2)
    x = table.drop(columns="y")
    rf = randomForest(
        x, ntree=10, na_action=na_learn, random_state=1, keep_forest=True, oob_prox=False
    )
    leaves = slow_leaves(rf, x)[0]
    np.testing.assert_allclose(rf.proximity, (leaves[:, None] == leaves[..., None]).mean(axis=0))
    centres = prf.classCenter(x, table.y, rf.proximity, nNbr=len(x))
    assert centres.a.to_dict() == pytest.approx(
        x.a.groupby(table.y, observed=True).median().to_dict()
    )


@each_task
def test_a_saved_forest_predicts_and_grows_as_one_fit(classes, tmp_path):
    table, new = messy(classes=classes), messy(40, 2, classes)
    rf, whole = fit(table, 10), fit(table, 20)
    prf.save(rf, tmp_path / "rf.npz")
    for back in (prf.load(tmp_path / "rf.npz"), pickle.loads(pickle.dumps(rf))):
        assert back.predict(new).equals(rf.predict(new))
        grown = grow(back, 10, data=table)
        assert grown.predict(new).equals(whole.predict(new))
        assert grown.predicted.equals(whole.predicted)


def test_combined_forests_keep_their_sides_in_any_order_of_columns_and_levels():
    table, new = messy(), messy(40, 2)
    turned = table.iloc[:, ::-1].assign(h=table.h.cat.reorder_categories(range(5, -1, -1)))
    parts = fit(table), fit(turned, random_state=2)
    expected = sum(part.predict(new) for part in parts) / 2
    np.testing.assert_allclose(combine(*parts).predict(new), expected)
    with pytest.raises(ValueError, match="Only some of these forests have na_action=na_learn"):
        combine(parts[0], fit(table, na_action=prf.na_roughfix))


def test_a_level_that_any_combined_forest_saw_is_not_unseen():
    table = messy()
    both = combine(fit(table[table.h != 0]), fit(table, random_state=2))
    assert both.predict(table).notna().all()  # A warning would be an error.


def test_tuneRF_and_rfcv_learn_from_missing_values():
    table = messy(classes=2)
    x, settings = table.drop(columns="y"), {"na_action": na_learn, "random_state": 1}
    best = prf.tuneRF(
        x, table.y, ntreeTry=20, trace=False, plot=False, doBest=True, ntree=20, **settings
    )
    assert best.predict(x).notna().all()
    x["a"] = x.a.where(table.y == "u").fillna(0).where(table.y == "u")
    assert prf.rfcv(x, table.y, ntree=20, **settings).error_cv[1] == 0


def test_after_set_seed_the_seed_comes_from_Rs_stream():
    def seeded(seed, table, **settings):
        set_seed(seed)
        rf = fit(table, random_state=None, **settings)
        assert rf.engine == "parallel"
        return rf.predicted.to_numpy().tobytes(), prf.runif(1)[0]

    for table, action in ((messy(), na_learn), (mixed_table(120, 1, n_levels=60), None)):
        first, again, other = (seeded(seed, table, na_action=action) for seed in (1, 1, 2))
        assert first == again
        assert first[0] != other[0]
        set_seed(1)
        assert first[1] == prf.runif(2)[1]


def test_saveRDS_refuses_only_a_forest_that_met_missing_values(tmp_path):
    with pytest.raises(ValueError, match="na_action=na_learn"):
        prf.saveRDS(fit(messy()), tmp_path / "rf.rds")
    for kind, classes in ((RandomForestRegressor, 0), (RandomForestClassifier, 2)):
        table = mixed_table(120, 1, classes, n_levels=6)
        rf = kind(ntree=21, nodesize=10, random_state=1).fit(table.iloc[:, :4], table.y).forest_
        prf.saveRDS(rf, tmp_path / "rf.rds")
        pd.testing.assert_series_equal(
            prf.readRDS(tmp_path / "rf.rds").predict(table), rf.predict(table)
        )


def test_a_dask_table_is_predicted_like_one_in_memory():
    dd = pytest.importorskip("dask.dataframe")
    for action in (na_learn, prf.na_roughfix):
        rf, new = fit(messy(), na_action=action), messy(40, 2)
        lazy = rf.predict(dd.from_pandas(new, npartitions=3))
        assert lazy.compute(scheduler="sync").equals(rf.predict(new))
