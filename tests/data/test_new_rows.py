"""Missing values and unseen labels in new rows, for a model that handles them."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import pyrandomforest as prf
from pyrandomforest import na_learn, na_roughfix, randomForest
from pyrandomforest.data import Schema, encode_training_rows, read_training
from tests.trees.reference import mixed_table, with_missing

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*never out of bag")

TABLE = pd.DataFrame(
    {
        "y": np.arange(8.0),
        "a": [1, 2, 4, 8, 16, None, 32, 64],
        "b": [1, 1, 1, 2, 3, 3, 3, 3],
        "t": ["Mr", "Mrs", "Mrs", "Mrs", None, "Mr", "Miss", "Mrs"],
        "f": pd.Categorical(list("ppqqqrrq"), list("pqrs")),
        "o": pd.Categorical(list("lmhlmhhh"), list("lmh"), ordered=True),
        "flag": [True, False] * 4,
        "day": pd.date_range("2020-01-01", periods=8, freq="2D"),
    }
)
FILLS = {"a": 8.0, "b": 2.5, "t": "Mrs", "f": "q", "o": "h", "flag": False}
FILLS["day"] = pd.Timestamp("2020-01-08")


def schema_of(right, action):
    schema = read_training(
        f"y ~ {right}", None, TABLE, na_action=action, scope={}, can_learn=True
    ).schema
    return Schema.from_json(json.loads(json.dumps(schema.to_json())))


@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize(
    "right",
    [
        ".",
        "a + b + t + f + flag",
        "log(a) + I(a * b) + cut(a, 3) + as.numeric(day)",
        'I(t == "Mr") + as.numeric(f) + I(o > "l") + factor(t) + factor(flag) + I(!flag)',
        "a + is.na(a) + ifelse(is.na(a), 0, b)",
    ],
)
def test_an_empty_row_is_read_as_the_training_medians_and_commonest_labels(right, n_rows):
    schema = schema_of(right, na_roughfix)
    expected = schema.encode(pd.DataFrame([FILLS] * n_rows)).x
    assert np.isfinite(expected).all()
    typed = TABLE.head(0).reindex(range(n_rows))
    for empty in (typed, pd.DataFrame(None, range(n_rows), TABLE.columns), typed.astype(object)):
        np.testing.assert_array_equal(schema.encode(empty).x, expected)
    among_others = pd.concat([TABLE.astype(object), typed.astype(object)])
    np.testing.assert_array_equal(schema.encode(among_others).x[:, len(TABLE) :], expected)


@pytest.mark.parametrize(
    "right", ["is.na(a) + b", "ifelse(is.na(t), 0, a)", "sqrt(a - 3) + factor(a)", "scale(a) + ."]
)
def test_a_training_row_is_read_alone_as_it_was_at_the_fit(right):
    rows = read_training(f"y ~ {right}", None, TABLE, na_action=na_roughfix, scope={})
    alone = [rows.schema.encode(TABLE.iloc[[row]]).x for row in range(len(TABLE))]
    np.testing.assert_array_equal(np.hstack(alone), rows.x)
    np.testing.assert_array_equal(encode_training_rows(rows.schema, TABLE, rows.positions), rows.x)


def test_a_median_that_is_no_level_gives_way_to_the_commonest_level():
    schema = schema_of("factor(b)", na_roughfix)
    np.testing.assert_array_equal(schema.encode({"b": [None, 1]}).x, [[3, 1]])


@pytest.mark.parametrize("action", [na_learn, na_roughfix])
@pytest.mark.parametrize(
    "right",
    [
        "t + f + o",
        'factor(t) + factor(b) + as.numeric(f) + I(o > "l")',
        "t + factor(b, labels=1:3)",
    ],
)
def test_unseen_labels_are_missing_values_with_one_warning(right, action):
    schema = schema_of(right, action)
    new = pd.DataFrame(
        {"t": ["Dona", "Mr", "Mr"], "b": [1, 7, 1], "f": list("pzp"), "o": list("xll")}
    )
    with pytest.warns(UserWarning, match="In 2 of 3 rows of newdata.*'Dona' in") as warned:
        found = schema.encode(new).x
    assert len(warned) == 1
    np.testing.assert_array_equal(found, schema.encode(new.mask(new.isin(["Dona", 7, "z", "x"]))).x)
    with pytest.raises(ValueError, match="not among the training levels"):
        schema_of(right, prf.na_omit).encode(new)


def test_a_declared_level_with_no_training_row_is_unseen_unless_R_would_predict_it():
    with pytest.warns(UserWarning, match="taken as missing values: 's' in 'f'"):
        assert np.isnan(schema_of("f", na_learn).encode({"f": ["s"]}).x).all()
    with pytest.warns(UserWarning, match="rest on no data"):
        assert schema_of("f", na_roughfix).encode({"f": ["s"]}).x == 4


@pytest.mark.parametrize(("labels", "fault"), [(["mr "], "two spellings"), ([1, 2], "not codes")])
def test_a_mistake_in_the_labels_is_still_refused(labels, fault):
    with pytest.raises(ValueError, match=fault):
        schema_of("t", na_learn).encode({"t": labels})


@pytest.mark.parametrize("fill", [None, 0.0, 1.5, 5.0, "q", float("nan")])
def test_a_damaged_fill_is_refused(fill):
    state = schema_of("f", na_roughfix).to_json()
    state["predictors"][0]["fill"] = fill
    with pytest.raises(ValueError, match=r"fills|not valid"):
        Schema.from_json(state)


@pytest.fixture(scope="module")
def rows():
    """A training table, new rows, and those filled by hand from the table."""
    table, new = with_missing(mixed_table(120, 1, n_levels=6), 1), mixed_table(40, 2, n_levels=6)
    table["b"], new = table.b.fillna(0), with_missing(new, 2)
    fills = {**table[["a", "b"]].median(), **table[["g", "h"]].mode().iloc[0]}
    return table, new, new.fillna(fills)


def test_the_fills_last_through_every_way_of_keeping_a_forest(rows, tmp_path):
    table, new, filled = rows
    settings = {"ntree": 20, "na_action": na_roughfix, "keep_forest": True}
    rf = randomForest("y ~ .", table, xtest=new, random_state=1, **settings)
    expected = rf.predict(filled)
    np.testing.assert_allclose(rf.test.predicted, expected)
    prf.save(rf, tmp_path / "rf.npz")
    prf.saveRDS(rf, tmp_path / "rf.rds")
    loaded = prf.load(tmp_path / "rf.npz")
    for back in (rf, loaded, prf.readRDS(tmp_path / "rf.rds"), pickle.loads(pickle.dumps(rf))):
        assert back.predict(new).equals(expected)
    turned = table.iloc[:60, ::-1].assign(h=table.h.cat.reorder_categories(range(5, -1, -1)))
    other = randomForest("y ~ .", turned, random_state=2, **settings)
    for more in (prf.combine(rf, other), prf.grow(loaded, 5, data=table, xtest=new)):
        assert more.predict(new).equals(more.predict(filled))
    curves = [prf.partialPlot(rf, each, "g", plot=False).y for each in (new, filled)]
    np.testing.assert_array_equal(*curves)


def test_train_fills_new_rows_too(rows):
    table, new, filled = rows
    once = {"trControl": prf.trainControl("none"), "ntree": 20, "random_state": 1}
    for model in (
        prf.train("y ~ .", table, na_action=na_roughfix, **once),
        prf.train(table.iloc[:, :4], table.y, na_action=na_roughfix, **once),
    ):
        assert pickle.loads(pickle.dumps(model)).predict(new).equals(model.predict(filled))


@pytest.mark.parametrize("fit", [prf.tree, partial(prf.gbm, distribution="gaussian")])
def test_a_tree_and_a_gbm_fill_new_rows_too(rows, fit):
    table, new, filled = rows
    # A gbm drops an unused level, which moves the codes of the others.
    table = table.assign(g=table.g.cat.set_categories([-1, *table.g.cat.categories]))
    model = fit("y ~ .", data=table, na_action=na_roughfix)
    np.testing.assert_allclose(model.predict(table), model.predict(), rtol=1e-12)
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.predict(new).equals(model.predict(filled))


def test_rows_with_no_prediction_are_counted_in_a_warning(rows):
    table, new, _ = rows
    rf = randomForest("y ~ .", table, ntree=20, na_action=prf.na_omit, random_state=1)
    filling = randomForest("y ~ .", table, ntree=20, na_action=na_roughfix, random_state=1)
    incomplete = new.isna().any(axis=1)
    for model in (rf, prf.combine(filling, rf)):
        with pytest.warns(UserWarning, match=f"{incomplete.sum()} of 40 rows.*'a'.*'b'.*'g'.*'h'"):
            assert model.predict(new).isna().equals(incomplete)
