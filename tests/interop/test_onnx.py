"""ONNX Runtime gives our predictions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rdata import read_rds

from pyrandomforest import (
    caret,
    gbm,
    load_dataset,
    predict,
    randomForest,
    ranger,
    readRDS,
    set_seed,
    to_onnx,
    tree,
)
from pyrandomforest.engine.accumulators.trees import kept_trees
from pyrandomforest.model.base import forest_of, model_of
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor
from tests.interop.r_files.r_forests import FIXTURES
from tests.interop.r_files.r_models import CARET, TIDYMODELS, read_model, rows_and_predictions
from tests.interop.serving import feeds, on_thresholds
from tests.pages import ROOT
from tests.trees.reference import mixed_table

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def serve(tmp_path):
    def run(model, table, **options):
        to_onnx(model, path := str(tmp_path / "model.onnx"), **options)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        names = [each.name for each in session.get_outputs()]
        return dict(zip(names, session.run(None, feeds(session, table)), strict=True))

    return run


def random_table(seed, classes, holes=False):
    table = mixed_table(90, seed, classes, n_levels=[5, 30, 45][seed % 3])
    table["o"] = pd.cut(table.a + table.b, 4, labels=["low", "mid", "high", "top"])
    for place, name in enumerate("agho" * holes):
        table[name] = table[name].mask(np.arange(90) % 7 == place)
    return table


def rows_for(model, table, seed):
    forest = forest_of(model)
    return on_thresholds(table, forest.schema, kept_trees(forest), seed)


def assert_same(served, rf, rows):
    set_seed(None)
    expected = predict(rf, rows)
    if rf.type == "regression":
        assert list(served) == ["predicted"]
        assert_allclose(served["predicted"], expected, rtol=1e-13, atol=1e-13)
    else:
        assert served["predicted"].tolist() == ["" if pd.isna(v) else str(v) for v in expected]
        assert_array_equal(served["prob"], predict(rf, rows, type="prob"))
    assert expected.notna().sum() > len(rows) / 4


# Three classes with na_learn need a grower of their own, so parity/test_shipping.py has them.
@pytest.mark.parametrize(
    ("classes", "na_action"),
    [*product([0, 2, 3], ["na_omit", "na_roughfix"]), (0, "na_learn"), (2, "na_learn")],
)
@pytest.mark.parametrize("seed", range(3))
def test_random_forests_agree_on_and_beside_every_threshold(serve, seed, classes, na_action):
    table = random_table(seed, classes, holes=True)
    options = {"cutoff": [0.25, 0.25, 0.5]} if classes == 3 else {"corr_bias": not classes}
    table["g"] = table.g.cat.add_categories("unused")
    set_seed(seed)
    options = options | {"random_state": seed} if seed else {}
    rf = randomForest("y ~ .", table, ntree=8, na_action=na_action, **options)
    rows = rows_for(rf, table, seed)
    rows.loc[:9, "g"] = "unused"
    if na_action != "na_omit":
        rows.loc[10:19, "h"] = "unseen"
    assert_same(serve(rf, rows), rf, rows)


@pytest.mark.parametrize("n_rows", [0, 1, 300])
def test_an_estimator_averages_shares_to_the_last_bit(serve, n_rows, monkeypatch):
    monkeypatch.setattr("pyrandomforest.interop.onnx.ensemble._MAX_SHARES", 500)
    table = random_table(1, 2, holes=True)
    X = table.drop(columns="y")
    model = RandomForestClassifier(6, nodesize=6, random_state=1).fit(X, table.y)
    rows = rows_for(model, table, 1)
    served = serve(model, rows.head(n_rows))
    assert_array_equal(served["prob"], model.predict_proba(rows)[:n_rows])
    assert served["predicted"].tolist() == model.predict(rows)[:n_rows].tolist()


@pytest.mark.parametrize(
    ("classes", "options"),
    [(0, {}), (2, {}), (2, {"probability": True}), (0, {"respect_unordered_factors": "order"})],
)
def test_ranger_agrees(serve, classes, options):
    table = random_table(1, classes, holes=True)
    fit = ranger("y ~ . + a:b", table, num_trees=6, seed=1, **options)
    rows = rows_for(fit, table, 1)
    rows.loc[:9, "g"] = "unseen"
    served, expected = serve(fit, rows), predict(fit, rows).predictions
    if "probability" in options:
        assert_array_equal(served["prob"], expected)
    elif classes:
        assert served["predicted"].tolist() == expected.tolist()
    else:
        assert_allclose(served["predicted"], expected, rtol=1e-13, atol=1e-13)


def test_columns_without_names_are_inputs_by_number(serve):
    Boston = load_dataset("Boston").to_numpy(float)
    model = RandomForestRegressor(5, random_state=1).fit(Boston[:, :3], Boston[:, -1])
    served = serve(model, pd.DataFrame(Boston[:, :3], columns=["0", "1", "2"]))
    assert_allclose(served["predicted"], model.predict(Boston[:, :3]), rtol=1e-13)


@pytest.mark.parametrize("distribution", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("na_action", [None, "na_roughfix"])
def test_a_gbm_agrees_with_values_missing(serve, distribution, na_action):
    table = random_table(2, 2 * (distribution == "bernoulli"), holes=True)
    settings = {"interaction_depth": 3, "n_minobsinnode": 3, "random_state": 1}
    model = gbm("y ~ .", distribution, table, n_trees=20, na_action=na_action, **settings)
    rows = on_thresholds(table, model._fitted.schema, model._fitted.converted.trees, 1)
    rows.loc[:9, "g"] = "unseen"
    served = serve(model, rows, n_trees=15)
    assert_allclose(served["predicted"], predict(model, rows, 15), rtol=1e-13, atol=1e-13)
    if distribution == "bernoulli":
        second = predict(model, rows, 15, "response")
        assert_allclose(served["prob"], np.column_stack([1 - second, second]), rtol=1e-12)


def test_a_forest_from_R_agrees(serve):
    rf = readRDS(ROOT / "tests/interop/r_files/from_r" / "regression.rds")
    predictors = forest_of(rf).schema.predictors
    table = pd.DataFrame({v.name: np.resize(v.levels or [0.0], 60) for v in predictors})
    rows = rows_for(rf, table, 1)
    assert_same(serve(rf, rows), rf, rows)


@pytest.mark.parametrize("classes", [0, 2])
def test_a_tree_agrees_where_rows_stop_at_a_split(serve, classes):
    table = random_table(0, classes)
    fit = tree("y ~ a + b + g + o", table)
    rows = on_thresholds(table, model_of(fit).schema, model_of(fit).ensemble().trees, 1)
    served = serve(fit, rows)
    set_seed(None)
    if classes:
        assert_allclose(served["prob"], predict(fit, rows), rtol=1e-15)
        assert served["predicted"].tolist() == list(map(str, predict(fit, rows, "class")))
    else:
        assert_array_equal(served["predicted"], predict(fit, rows))


def test_a_trees_tie_goes_to_the_nodes_own_class(serve):
    table = pd.DataFrame({"x": [0.0] * 10 + [1.0] * 10, "y": list("ab" * 5 + "b" * 10)})
    served = serve(tree("y ~ x", table), table)
    assert served["prob"][0].tolist() == [0.5, 0.5]
    assert served["predicted"].tolist() == ["b"] * 20


GRIDS = {
    "rf": ({"mtry": [2]}, {"ntree": 6}),
    "ranger": ({"mtry": [2], "splitrule": ["extratrees"], "min_node_size": [3]}, {"num_trees": 6}),
    "gbm": (
        {"n_trees": [9], "interaction_depth": [3], "shrinkage": [0.3], "n_minobsinnode": [3]},
        {},
    ),
}


def trained(x, y, method="rf", probabilities=False, **options):
    grid, settings = GRIDS[method]
    control = caret.trainControl("none", classProbs=probabilities)
    set_seed(1)
    fit = caret.train(
        x, y, method=method, tuneGrid=pd.DataFrame(grid), trControl=control, **settings, **options
    )
    set_seed(None)
    return fit


def assert_serves_train(served, fit, rows):
    expected = predict(fit, rows)
    if fit.levels:
        assert served["predicted"].tolist() == ["" if pd.isna(v) else str(v) for v in expected]
        assert_allclose(served["prob"], predict(fit, rows, type="prob"), rtol=1e-12)
    else:
        assert_allclose(served["predicted"], expected, rtol=1e-13, atol=1e-13)
    assert expected.notna().sum() > len(rows) / 4


@pytest.mark.parametrize("method", GRIDS)
@pytest.mark.parametrize(
    ("formula", "classes", "steps"),
    [
        ("y ~ a + b + g + o", 0, None),
        ("y ~ a * g + o + b:t + flat", 2, ["zv", "center", "scale"]),
        (None, 2, ["range", "medianImpute"]),
    ],
)
def test_a_train_fit_agrees_on_and_beside_every_threshold(serve, method, formula, classes, steps):
    table = random_table(0, classes).assign(t=lambda t: t.a > 0, flat=1.0)
    given = (formula, table) if formula else (table[["a", "b", "g", "o"]], table.y)
    fit = trained(*given, method, classes > 0, preProcess=steps)
    model = model_of(fit)
    nodes = model.ensemble().trees.nodes
    rows = on_thresholds(table, model.schema, model.ensemble().trees, 1)
    rows[["t", "flat"]] = np.resize(table[["t", "flat"]].to_numpy(float), (len(rows), 2))
    # The steps move a's thresholds along a straight line, which two values give.
    column, ends = model.columns.names.index("a"), np.array([-1.0, 1.0])
    low, high = model.encode(table.head(2).assign(a=ends)).x[column]
    cuts = (nodes["threshold"][nodes["column"] == column] - low) / (high - low) * 2 - 1
    near = cuts[:, None] + np.arange(-3, 4) * np.spacing(cuts[:, None])
    rows["a"] = pd.Series(np.resize(near, len(rows))).mask(rows.a.isna())
    assert_serves_train(serve(fit, rows), fit, rows)


def test_a_logarithm_that_is_scaled_and_filled_splits_as_it_does_here(serve):
    table = random_table(0, 0).assign(n=lambda t: 4.0**t.b)
    fit = trained("y ~ log(n) + g", table, preProcess=["center", "scale", "medianImpute"])
    near = [n + k * np.spacing(n) for n in 2.0 ** np.arange(10) for k in range(-4, 5)]
    rows = table.assign(n=[-1.0, 0.0, np.nan, *near[3:]])
    assert_serves_train(serve(fit, rows), fit, rows)


@pytest.mark.parametrize("name", [*CARET, *TIDYMODELS])
def test_a_wrapped_forest_from_R_agrees(serve, name):
    rf, rows = read_model(name), rows_and_predictions(name)[0]
    days = (rows.day - pd.Timestamp(0)).dt.days
    assert_same(serve(rf, rows.assign(day=days)), rf, rows)


@pytest.mark.parametrize("name", ["na_level_partition", "caret_na_level", "workflow_classes"])
def test_an_unusual_fit_from_R_gives_Rs_predictions(serve, name):
    expected = read_rds(FIXTURES / "unusual_expected.rds")[name]
    served = serve(readRDS(FIXTURES / "unusual.rds", name=name), expected["new"])
    if "prob" in served:
        assert served["predicted"].tolist() == expected["predicted"].tolist()
    else:
        assert_allclose(served["predicted"], expected["predicted"], rtol=1e-13)


def test_trees_that_are_only_a_leaf_agree(serve):
    table = random_table(0, 0)
    one_outlier = table.assign(y=1.0 * (np.arange(90) == 0))
    rf = randomForest("y ~ .", one_outlier, ntree=60, random_state=1)
    stumps = randomForest("y ~ .", table, ntree=3, maxnodes=1, random_state=1)
    for each in (rf, stumps):
        assert_same(serve(each, table), each, table)


@pytest.mark.parametrize(
    "terms",
    [
        "log(n)",
        "log10(n + 1) + log1p(a)",
        "I(-a^2 / (n - 0.5) + 3 * b) + sqrt(n)",
        "factor(b)",
        'scale(a) + pmax(a, -b, 0.1) + I(o %in% c("low", "top")) + as.numeric(b %in% c(1, 2))',
        'I(o %in% c("low", NA)) + I(a %in% c(NA, 1)) + b',
        "cut(a, 3) + cut(n, c(1, 4, 16, Inf), right = FALSE)",
        "I(1 / n * a) + I((log(n) - 1) / 3)",
        'ifelse(a > 0 | b != 2, n, -a) + I(o == "mid" & !is.na(a))',
    ],
)
@pytest.mark.parametrize("na_action", ["na_omit", "na_roughfix"])
def test_terms_are_computed_from_the_original_columns(serve, terms, na_action):
    table = random_table(0, 0).assign(n=lambda t: 4.0**t.b, a=lambda t: t.a.abs() - 0.9)
    rf = randomForest(f"y ~ {terms}", table, ntree=5, na_action=na_action, random_state=1)
    # The logarithm of 2 is halfway between those of 1 and 4, so it lies on a threshold.
    near = [n + k * np.spacing(n) for n in 2.0 ** np.arange(10) for k in range(-4, 5)]
    rows = table.assign(n=[-1.0, 0.0, np.nan, *near[3:]])
    rows.loc[5:14, "a"], rows.loc[10:19, "o"] = np.nan, np.nan
    assert_same(serve(rf, rows), rf, rows)


def test_a_label_that_predict_refuses_gets_no_prediction(serve):
    table = random_table(0, 0)
    rf = randomForest("y ~ .", table, ntree=3, random_state=1)
    served = serve(rf, table.head(2).assign(o=["low", "superb"]))
    assert np.isnan(served["predicted"]).tolist() == [False, True]


def test_an_empty_label_is_refused_since_it_stands_for_a_missing_value(tmp_path):
    table, path = random_table(0, 0, holes=True), tmp_path / "model.onnx"
    table["o"] = table.o.cat.rename_categories({"mid": ""})
    for model in (
        randomForest("y ~ a + o", table, ntree=2, na_action="na_learn", random_state=1),
        randomForest("y ~ a + o", table, ntree=2, na_action="na_roughfix", random_state=1),
        randomForest("y ~ factor(o)", table.dropna(), ntree=2, random_state=1),
        gbm("y ~ a + o", "gaussian", table, n_trees=2, random_state=1),
    ):
        with pytest.raises(ValueError, match="column 'o' has the label ''"):
            to_onnx(model, path)
    with pytest.raises(ValueError, match="response has the class ''"):
        to_onnx(randomForest("o ~ a", table.dropna(), ntree=2, random_state=1), path)
    assert not path.exists()


SIZED = {
    "numbers": lambda t: randomForest("y ~ a + b", t, ntree=60, random_state=1),
    "levels": lambda t: randomForest("y ~ g", t, ntree=300, random_state=1),
    "bare leaves": lambda t: randomForest("y ~ a", t, ntree=3000, maxnodes=1, random_state=1),
    "votes": lambda t: randomForest("g ~ a + b", t, ntree=60, random_state=1),
    "shares": lambda t: ranger("g ~ a + b", t, num_trees=30, probability=True, seed=1),
    "gbm": lambda t: gbm("y ~ a + g", "gaussian", t, n_trees=400, random_state=1),
}


@pytest.mark.parametrize("kind", SIZED)
def test_the_limit_is_on_the_files_bytes(kind, tmp_path, monkeypatch):
    model, path = SIZED[kind](random_table(2, 0)), tmp_path / "model.onnx"
    to_onnx(model, path)
    size = path.stat().st_size
    monkeypatch.setattr("pyrandomforest.interop.onnx.size._MAX_BYTES", 1.1 * size + 4096)
    to_onnx(model, path)
    monkeypatch.setattr("pyrandomforest.interop.onnx.size._MAX_BYTES", size - 1)
    monkeypatch.delattr("pyrandomforest.interop.onnx.ensemble.add_ensemble")  # It is never reached.
    with pytest.raises(ValueError, match=r"bytes as ONNX.*(fewer trees|lower n_trees)"):
        to_onnx(model, path)


def test_what_cannot_be_written_is_refused_by_name(tmp_path):
    table, path = random_table(0, 0), tmp_path / "model.onnx"
    for formula, data, cause in [
        ("y ~ sin(a)", table, r"'sin\(a\)'.*uses sin"),
        ("y ~ factor(b %% 2)", table, r"'factor\(b ?%% ?2\)'.*computes a factor"),
        ("y ~ b + factor(b)", table, "'b' both as labels and as numbers"),
        ("y ~ prob", table.assign(prob=table.a), "column 'prob'"),
        ("~ a + b", table, "unsupervised"),
    ]:
        with pytest.raises(ValueError, match=cause):
            to_onnx(randomForest(formula, data, ntree=2, random_state=1), path)
    with pytest.raises(ValueError, match=r"'log\(b \+ 1\):a'.*multiplies a logarithm"):
        to_onnx(trained("y ~ log(b + 1):a", table), path)
    assert not path.exists()
