"""A large table stays sparse or float32, and must give all that the float64 table gives."""

import hashlib
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyrandomforest as prf
from pyrandomforest._util.sparse import SparseTable, as_dense
from pyrandomforest.data import compact, read_training, training_set
from pyrandomforest.model.base import forest_of
from pyrandomforest.sklearn import RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore:These predictors are constant")
same = np.testing.assert_array_equal

_random = np.random.default_rng(3)
X = np.where(_random.random((300, 40)) < 0.05, _random.normal(size=(300, 40)), 0).astype("f4")
X[:, 0], X[:, 7], X[:, 8] = _random.uniform(1, 2, 300), 0, _random.random(300) < 0.3
X = X.astype(np.float64)
Y = X[:, :6].sum(axis=1) + _random.normal(size=300) / 9
GAPS = np.where((_random.random(X.shape) < 0.01) & (np.arange(40) % 7 == 1), np.nan, X)
WEIGHTS = _random.uniform(1, 3, 300)


def sparse_frame(x):
    return pd.DataFrame(x).astype(pd.SparseDtype(float, 0.0))


FORMS = {"sparse": sparse.csr_matrix, "float32": lambda x: x.astype(np.float32)}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(compact, "MIN_CELLS", 100)
    monkeypatch.setattr(compact, "MAX_STORED", 0.2)


def read(x, y=Y, **options):
    return read_training(x, y, scope={}, can_learn=True, compact=True, **options)


def is_compact(x):
    return isinstance(x, SparseTable) or x.dtype == np.float32


@pytest.mark.parametrize("form", [*FORMS.values(), sparse.coo_array, sparse_frame])
@pytest.mark.parametrize(
    "options",
    [
        {"na_action": "na_learn"},
        {"na_action": "na_exclude", "weights": WEIGHTS},
        {"na_action": "na_omit", "subset": [5, 5, *range(200, 9, -1)], "strata": X[:, 8]},
    ],
)
def test_the_same_rows_are_read(form, options):
    ours, dense = read(form(GAPS), **options), read(GAPS, **options)
    assert is_compact(ours.x)
    same(as_dense(ours.x), dense.x)
    same(ours.positions, dense.positions)
    same(ours.take(np.arange(9), np.array([3, 0])).x, dense.x[[3, 0], :9])
    assert (ours.schema, ours.fingerprint) == (dense.schema, dense.fingerprint)
    assert ours.repeated_columns() == ({"strata": 8} if "strata" in options else {})


@each_form
def test_what_needs_every_value_gets_float64(form):
    filled = read(form(GAPS), na_action="na_roughfix").x
    same(filled, read(GAPS, na_action="na_roughfix").x)
    same(read(form(X), weights="0").weights, X[:, 0])
    assert not is_compact(filled)
    assert not is_compact(read(form(X), None).x)
    assert not is_compact(read_training(form(X), Y, scope={}).x)


def test_float32_is_kept_only_if_it_rounds_nothing():
    table = pd.DataFrame(X.astype(np.float32)).assign(g=pd.Categorical(X[:, 8]), b=X[:, 8] > 0)
    assert is_compact(read(table).x)
    assert read(table).fingerprint == read_training(table, Y, scope={}).fingerprint
    assert read(table.assign(n=2**24 + 1)).x[-1, 0] == 2**24 + 1


@pytest.mark.parametrize("form", [*FORMS.values(), sparse_frame])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (GAPS, Y),
        (np.nan_to_num(GAPS, nan=np.inf), Y),
        (X, Y[1:]),
        (X, pd.Series(X[:, 3], name=3)),
        (X, pd.Series(pd.Categorical(X[:, 8]), name=8)),
        (X * 0, Y > 1.5),
    ],
)
def test_the_same_faults_are_refused(form, x, y):
    messages = []
    for table in (x, form(x)):
        with pytest.raises(ValueError, match=r"values|itself|varies") as caught:
            prf.ranger(x=table, y=y, na_action="na.fail")
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_the_fingerprint_of_a_huge_table(monkeypatch):
    x = GAPS[:, 1:]
    every_cell = read(x, na_action="na_learn").fingerprint
    monkeypatch.setattr(training_set, "_MAX_CELLS_DIGESTED", 100)
    digest = hashlib.sha256()
    for column in x.T[sorted(range(39), key=str)]:
        rows = [row for row, value in enumerate(column) if value != 0]
        digest.update(np.array([len(rows), *rows], "<i8").tobytes() + column[rows].tobytes())
    digest.update(Y.tobytes())
    for form in (np.array, *FORMS.values()):
        rows = read(form(x), na_action="na_learn")
        assert rows.fingerprint == f"sparse-{digest.hexdigest()}"
        assert replace(rows, saved_fingerprint=every_cell).fingerprint == every_cell


def test_new_rows_stay_sparse_and_are_matched_by_name():
    table = sparse_frame(GAPS).add_prefix("v").set_axis(range(300, 0, -1))
    schema = read(table, na_action="na_learn").schema
    x, index = schema.encode(table.iloc[:, ::-1], compact=True)
    same(x.dense(), GAPS.T)
    same(index, table.index)
    same(schema.encode(sparse.csc_array(GAPS)).x, GAPS.T)
    with pytest.raises(ValueError, match="has 39 columns, but the model has 40"):
        schema.encode(sparse.csr_array(X[:, 1:]), compact=True)


def fit(x, **options):
    options = {"ntree": 30, "random_state": 1, "na_action": "na_learn", **options}
    return prf.randomForest(x, Y, importance=True, **options)


@each_form
def test_random_forest(form, tmp_path):
    table = form(GAPS)
    ours, dense = (fit(x, xtest=x[:50], ytest=Y[:50], keep_forest=True) for x in (table, GAPS))
    assert is_compact(forest_of(ours).rows.x)
    pd.testing.assert_frame_equal(prf.getTree(ours, 30), prf.getTree(dense, 30), check_exact=True)
    same(ours.mse, dense.mse)
    same(ours.test.mse, dense.test.mse)
    same(ours.importance, dense.importance)
    same(ours.predict(table, nodes=True).nodes, dense.predict(GAPS, nodes=True).nodes)
    same(prf.shap_values(ours, table[:5]).values, prf.shap_values(dense, GAPS[:5]).values)

    prf.save(ours, tmp_path / "rf")
    longer = prf.grow(dense, 5).mse
    same(prf.grow(ours, 5).mse, longer)
    for data in (table, GAPS):
        same(prf.grow(prf.load(tmp_path / "rf"), 5, data, data[:50]).mse, longer)
    with pytest.raises(ValueError, match="does not hold the rows"):
        prf.grow(prf.load(tmp_path / "rf"), 5, form(X))

    more = fit(GAPS, random_state=2)
    for second in (more, fit(table, random_state=2)):
        same(prf.combine(ours, second).mse, prf.combine(dense, more).mse)
    with pytest.raises(ValueError, match="repeat the same trees"):
        prf.combine(ours, dense)


@each_form
def test_rs_stream_gets_the_dense_table(form):
    errors = []
    for table in (form(X), X):
        prf.set_seed(1)
        errors.append(prf.randomForest(table, Y, ntree=30).mse)
    prf.set_seed(None)
    same(*errors)


def test_rows_that_get_no_prediction():
    rf = prf.randomForest(X, Y, ntree=30, random_state=1)
    with pytest.warns(UserWarning, match="get no prediction") as caught:
        same(rf.predict(sparse.csr_array(GAPS)), rf.predict(GAPS))
    assert str(caught[0].message) == str(caught[1].message)


@each_form
def test_ranger(form):
    options = {"importance": "impurity_corrected", "quantreg": True, "keep_inbag": True}
    tables = form(GAPS), GAPS
    ours, dense = (prf.ranger(x=x, y=Y, num_trees=30, seed=1, **options) for x in tables)
    assert is_compact(forest_of(ours).rows.x)
    same(ours.predictions, dense.predictions)
    same(ours.variable_importance, dense.variable_importance)
    for kind in ("response", "quantiles", "se"):
        a, b = (f.predict(x, type=kind, se_method="jack") for f, x in zip((ours, dense), tables))  # noqa: B905
        same(a.predictions, b.predictions)
        same(a.se, b.se)


@each_form
def test_estimator(form):
    table = form(GAPS)
    ours, dense = (
        RandomForestRegressor(30, random_state=1).fit(x, Y, WEIGHTS) for x in (table, GAPS)
    )
    assert is_compact(forest_of(ours).rows.x)
    same(ours.oob_prediction_, dense.oob_prediction_)
    same(ours.feature_importances_, dense.feature_importances_)
    same(ours.apply(table), dense.apply(GAPS))
    same(ours.predict_quantiles(table), dense.predict_quantiles(GAPS))
    same(pickle.loads(pickle.dumps(ours)).predict(table), dense.predict(GAPS))
    with pytest.raises(ValueError, match="infinite values in the columns 1, 8, 15"):
        ours.predict(form(np.nan_to_num(GAPS, nan=np.inf)))


@pytest.mark.parametrize("kind", [float, int])
def test_a_sparse_frame_may_mix_booleans_and_numbers(kind):
    table = (
        pd.DataFrame(np.eye(30, dtype=bool)).add_prefix("x").assign(n=np.eye(30, dtype=kind)[0] * 7)
    )
    frame = table.astype(
        {name: pd.SparseDtype(own, own.type(0)) for name, own in table.dtypes.items()}
    )
    np.testing.assert_array_equal(compact.large_sparse(frame, True).toarray(), table.astype(float))


def test_repeated_entries_add_up_as_scipy_adds_them():
    matrix = sparse.csr_array(([True, True], [0, 0], [0, 2]), (1, 2))
    np.testing.assert_array_equal(SparseTable(matrix).dense().T, matrix.toarray())


def test_a_stored_unsupervised_forest_grows_on_a_sparse_table():
    x = sparse.random(60, 20, 0.1, "csr", random_state=np.random.default_rng(0))
    rf = pickle.loads(pickle.dumps(prf.randomForest(x, ntree=20, random_state=1)))
    expected = prf.grow(rf, 5, data=x.toarray()).proximity
    np.testing.assert_array_equal(prf.grow(rf, 5, data=x).proximity, expected)


def test_a_sparse_frame_leaves_out_the_column_that_names_the_clusters():
    table = pd.DataFrame(X).add_prefix("v").assign(v0=np.arange(300.0) // 10)
    ours, dense = read(sparse_frame(table), clusters="v0"), read(table, clusters="v0")
    assert is_compact(ours.x)
    assert ours.schema == dense.schema
    same(as_dense(ours.x), X[:, 1:].T)
