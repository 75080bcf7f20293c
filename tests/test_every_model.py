"""Each general function on each kind of model, checked against `predict` and the manual."""

import pickle
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyrandomforest as prf
from pyrandomforest import tidymodels as tm
from pyrandomforest.caret import train, trainControl
from pyrandomforest.model.base import Model, model_of
from pyrandomforest.sklearn import (
    AutoForestClassifier,
    AutoForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
)
from pyrandomforest.trees.format import take
from tests.interop.serving import feeds
from tests.pages import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_TREES = 8


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, g = rng.normal(50, 9, n_rows), rng.normal(size=n_rows), rng.integers(0, 3, n_rows)
    y = a + 2 * g + rng.normal(size=n_rows)
    rows = {"b": b, "a": a, "g": pd.Categorical.from_codes(g, ["p", "q", "r"]), "y": y}
    return pd.DataFrame(rows | {"c": pd.Categorical.from_codes(1 * (y > 52), ["no", "yes"])})


DATA = table(90, 1).assign(hit=lambda d: 1 * (d.c == "yes"), died=np.arange(90) % 4 > 0)
X = DATA[["b", "a", "g"]]
NEW = table(12, 2)[X.columns]
NUMBER, CLASS, HIT, TIME = (f"{left} ~ b + a + g" for left in ("y", "c", "hit", "Surv(y, died)"))


FOREST, FROM_R, INTERACTION = "forest", "forest from R's file", "`train` fit with an interaction"
UNSUPERVISED, TREE, BOOSTED = "unsupervised forest", "single tree", "boosted model"

_NEED_A_FOREST = dict.fromkeys(["vimp", "intervals", "grow", "combine"], "fitted random forest")
REFUSALS = {
    FOREST: {},
    FROM_R: {"vimp": "from R", "intervals": "lacks|for a regression"},
    INTERACTION: {"shap_values": "belongs to no one predictor", "vimp": "one of the groups"},
    UNSUPERVISED: {"intervals": "for a regression"}
    | dict.fromkeys(["predict", "partialPlot", "shap_values", "to_onnx", "vimp"], "no response"),
    TREE: _NEED_A_FOREST,
    BOOSTED: _NEED_A_FOREST,
}
"""The functions that refuse each family of models, with words of the error. All others work."""


class Kind(NamedTuple):
    fit: Callable
    """Fits the model, given a seed and a folder."""
    options: dict = {}  # noqa: RUF012
    """The arguments with which `predict` gives a number, or each class's probability."""
    family: str = FOREST


def forest(formula, **options):
    return lambda seed, _: prf.randomForest(
        formula, DATA, ntree=N_TREES, mtry=2, random_state=seed, **options
    )


def seeded(seed, _):
    prf.set_seed(seed)
    fit = prf.randomForest(CLASS, DATA, ntree=N_TREES, mtry=2)
    prf.set_seed(None)
    return fit


def ranger(formula, **options):
    options |= {"num_trees": N_TREES, "mtry": 2, "importance": "impurity"}
    return lambda seed, _: prf.ranger(formula, DATA, random_state=seed, **options)


def gbm(formula, distribution):
    return lambda seed, _: prf.gbm(formula, distribution, DATA, n_trees=N_TREES, random_state=seed)


GRIDS = {
    "rf": {"mtry": [3]},
    "rpart": {"cp": [0.01]},
    "ranger": {"mtry": [3], "splitrule": ["gini"], "min.node.size": [3]},
    "gbm": {"n.trees": [8], "interaction.depth": [2], "shrinkage": [0.3], "n.minobsinnode": [5]},
}
SIZES = {"rf": {"ntree": N_TREES}, "ranger": {"num_trees": N_TREES, "importance": "impurity"}}


def tuned(formula, method, **options):
    control = trainControl("none", classProbs=formula == CLASS)
    options |= {"tuneGrid": pd.DataFrame(GRIDS[method]), "trControl": control}
    options |= SIZES.get(method, {"verbose": False})
    return lambda seed, _: train(formula, DATA, method=method, random_state=seed, **options)


def flow(formula, mode, engine, **options):
    steps = tm.recipe(formula, DATA).step_log("a").step_other("g").step_dummy("g")
    model = tm.rand_forest(mode, mtry=3, trees=N_TREES).set_engine(engine, **options)
    return lambda seed, _: tm.workflow(steps, model).fit(DATA, random_state=seed)


def estimator(kind, y):
    return lambda seed, _: kind(N_TREES, mtry=2, random_state=seed).fit(X, y)


def through_r(fit, call):
    def read(seed, folder):
        prf.saveRDS(fit(seed, folder), folder / "model.rds")
        model = prf.readRDS(folder / "model.rds")
        model.call = call  # As R would have written it, since `grow` reads its settings there.
        return model

    return read


PROB, RISK, SCALED = {"type": "prob"}, {"type": "risk"}, ["center", "scale"]
KINDS = {
    "randomForest": Kind(forest(NUMBER)),
    "randomForest, corrected": Kind(forest(NUMBER, corr_bias=True)),
    "randomForest, classes": Kind(forest(CLASS, importance=True), PROB),
    "randomForest, seeded": Kind(seeded, PROB),
    "unsupervised": Kind(forest("~ b + a + g", keep_forest=True), {}, UNSUPERVISED),
    "ranger": Kind(ranger(NUMBER)),
    "ranger, probability": Kind(ranger(CLASS, probability=True)),
    "ranger, survival": Kind(ranger(TIME), RISK),
    "autoForest": Kind(lambda seed, _: prf.autoForest(NUMBER, DATA, random_state=seed)),
    "autoForest, classes": Kind(
        lambda seed, _: prf.autoForest(CLASS, DATA, random_state=seed), PROB
    ),
    "auto regressor": Kind(lambda seed, _: AutoForestRegressor(random_state=seed).fit(X, DATA.y)),
    "auto classifier": Kind(
        lambda seed, _: AutoForestClassifier(random_state=seed).fit(X, DATA.c), PROB
    ),
    "tree": Kind(lambda *_: prf.tree(NUMBER, DATA), {}, TREE),
    "tree, classes": Kind(lambda *_: prf.tree(CLASS, DATA), {}, TREE),
    "rpart": Kind(lambda *_: prf.rpart(NUMBER, DATA, minsplit=9), {}, TREE),
    "rpart, classes": Kind(lambda *_: prf.rpart(CLASS, DATA), {}, TREE),
    "train, rpart": Kind(tuned(CLASS, "rpart", preProcess=SCALED), PROB, TREE),
    "gbm": Kind(gbm(NUMBER, "gaussian"), {}, BOOSTED),
    "gbm, bernoulli": Kind(gbm(HIT, "bernoulli"), {"type": "response"}, BOOSTED),
    "train, rf": Kind(tuned(NUMBER, "rf", preProcess=SCALED)),
    "train, ranger": Kind(tuned(CLASS, "ranger", preProcess="range"), PROB),
    "train, gbm": Kind(tuned(CLASS, "gbm", preProcess=SCALED), PROB, BOOSTED),
    "train, gaussian gbm": Kind(tuned(CLASS, "gbm", distribution="gaussian"), PROB, BOOSTED),
    "train, bernoulli gbm": Kind(tuned(HIT, "gbm", distribution="bernoulli"), {}, BOOSTED),
    "train, interaction": Kind(tuned("y ~ a + b * g", "rf"), {}, INTERACTION),
    "workflow": Kind(flow(NUMBER, "regression", "ranger", importance="impurity")),
    "workflow, classes": Kind(flow(CLASS, "classification", "randomForest"), PROB),
    "regressor": Kind(estimator(RandomForestRegressor, DATA.y)),
    "classifier": Kind(estimator(RandomForestClassifier, DATA.c), PROB),
    "survival estimator": Kind(estimator(RandomSurvivalForest, prf.Surv(DATA.y, DATA.died))),
    "survival from R": Kind(through_r(ranger(TIME), "ranger(f, d)"), RISK, FROM_R),
    "randomForest from R": Kind(through_r(forest(CLASS), "randomForest(f, d)"), PROB, FROM_R),
    "ranger from R": Kind(through_r(ranger(NUMBER), "ranger(f, d)"), {}, FROM_R),
}


class Case(NamedTuple):
    kind: Kind
    model: object
    folder: object

    @property
    def classifies(self):
        return bool(model_of(self.model).ensemble().outcome.classes)

    @property
    def which_class(self):
        return model_of(self.model).ensemble().outcome.classes[1] if self.classifies else None

    def predicted(self, rows=NEW, model=None):
        """Return `predict`'s number for each row, or its probability of the second class."""
        result = prf.predict(self.model if model is None else model, rows, **self.kind.options)
        return last_column(getattr(result, "predictions", result))


def last_column(result):
    values = np.asarray(result, float)
    return values if values.ndim == 1 else values[:, -1]


def check_predict(case):
    """Rasters and Dask frames give what a table gives."""
    xarray, dask = pytest.importorskip("xarray"), pytest.importorskip("dask.dataframe")
    expected, options = case.predicted(), case.kind.options
    assert len(np.unique(expected)) > 1
    bands = {name: (("row", "x"), np.asarray(NEW[name]).reshape(3, 4)) for name in NEW}
    cells = prf.predict(case.model, xarray.Dataset(bands), **options).to_numpy()
    assert_array_equal(cells.reshape(-1, 12)[-1], expected)
    lazy = prf.predict(case.model, dask.from_pandas(NEW, 2), **options)
    assert_array_equal(last_column(lazy.compute(scheduler="sync")), expected)


def leading_predictor(case):
    """Return the predictor whose reversal moves the predictions most."""
    if case.kind.family == UNSUPERVISED:
        return case.model.importance.iloc[:, -1].idxmax()
    before = case.predicted(X)
    after = {name: case.predicted(X.assign(**{name: X[name].array[::-1]})) for name in X}
    return max(after, key=lambda name: abs(after[name] - before).mean())


def check_importance(case):
    assert pd.DataFrame(prf.importance(case.model)).iloc[:, -1].idxmax() == leading_predictor(case)


def check_varImpPlot(case):
    import matplotlib.pyplot as plt

    prf.varImpPlot(case.model)
    assert plt.gcf().axes[-1].get_yticklabels()[0].get_text() == leading_predictor(case)


def check_partialPlot(case):
    for name in "ag":
        curve = prf.partialPlot(
            case.model, NEW, name, case.which_class, n_pt=3, prob=case.classifies
        )
        means = [case.predicted(NEW.assign(**{name: value})).mean() for value in curve.x]
        assert_allclose(curve.y, means, rtol=1e-12)


def check_shap_values(case):
    background = X if case.kind.family == FROM_R else None
    explained = prf.shap_values(case.model, NEW, background=background)
    total = explained.base_value + explained.values.sum(axis=1)
    if explained.output.startswith("Log odds"):
        total = 1 / (1 + np.exp(-total))
    assert explained.values.columns.tolist() == X.columns.tolist()
    assert_allclose(total, case.predicted(), rtol=1e-12, atol=1e-12)


def check_vimp(case):
    assert prf.vimp(case.model, random_state=1).importance.idxmax() == leading_predictor(case)


def check_intervals(case):
    if case.classifies or isinstance(case.model, RandomSurvivalForest) or case.kind.options == RISK:
        with pytest.raises(ValueError, match="for a regression"):
            CALLS["intervals"](case)
        return
    limits = CALLS["intervals"](case)
    limits = getattr(limits, "predictions", limits)
    assert_allclose(limits["fit"], case.predicted(), rtol=1e-12)
    assert ((limits.lwr < limits["fit"]) & (limits["fit"] < limits.upr)).all()


def check_to_onnx(case):
    onnxruntime = pytest.importorskip("onnxruntime")
    prf.to_onnx(case.model, path := str(case.folder / "model.onnx"))
    session = onnxruntime.InferenceSession(path)
    (served,) = session.run(["prob" if case.classifies else "predicted"], feeds(session, NEW))
    assert_allclose(last_column(served), case.predicted(), rtol=1e-12, atol=1e-12)


def check_summary(case):
    assert re.search(rf"\b{leading_predictor(case)}\b", repr(prf.summary(case.model)))


def check_save(case):
    prf.save(case.model, case.folder / "model.prf")
    for loaded in prf.load(case.folder / "model.prf"), pickle.loads(pickle.dumps(case.model)):
        assert type(loaded) is type(case.model)
        assert prf.importance(loaded).equals(prf.importance(case.model))
        if case.kind.family != UNSUPERVISED:
            assert_array_equal(case.predicted(model=loaded), case.predicted())


def assert_pools(case, pooled, parts):
    """Check that a forest has just the trees of its parts, and predicts their mean."""
    assert type(pooled) is type(case.model)
    forest = model_of(pooled).forest
    assert forest.n_trees == 2 * model_of(case.model).forest.n_trees
    if forest.schema.response is None or forest.calibration or forest.options.corr_bias:
        return  # One has no predictions, and the others fit their corrections again.
    assert_allclose(case.predicted(model=pooled), np.mean(parts(), axis=0), rtol=1e-12)


def check_grow(case):
    n_trees = model_of(case.model).forest.n_trees
    grown = prf.grow(case.model, n_trees, **({"data": DATA} if case.kind.family == FROM_R else {}))

    def parts():
        view = model_of(grown)
        whole, x = view.ensemble(), view.encode(NEW).x
        added = type(whole)(**vars(whole) | {"trees": take(whole.trees, N_TREES, 2 * N_TREES)})
        new = added.probabilities(x, 1) if case.classifies else 2 * added.predicted(x, 1)
        return case.predicted(), last_column(new)

    assert_pools(case, grown, parts)


def check_combine(case):
    other = case.kind.fit(2, case.folder)
    combined = prf.combine(case.model, other)
    assert_pools(case, combined, lambda: (case.predicted(), case.predicted(model=other)))


CHECKS = {name[6:]: check for name, check in list(vars().items()) if name.startswith("check_")}

# These calls alone must raise, so that no other step of a check can pass for a refusal.
CALLS = {
    "predict": lambda case: prf.predict(case.model, NEW),
    "partialPlot": lambda case: prf.partialPlot(case.model, NEW, "a"),
    "shap_values": lambda case: prf.shap_values(case.model, NEW),
    "vimp": lambda case: prf.vimp(case.model),
    "intervals": lambda case: prf.predict(case.model, NEW, interval="prediction", level=0.8),
    "to_onnx": lambda case: prf.to_onnx(case.model, case.folder / "model.onnx"),
    "grow": lambda case: prf.grow(case.model, 1),
    "combine": lambda case: prf.combine(case.model, case.kind.fit(2, case.folder)),
}


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    kind, folder = KINDS[request.param], tmp_path_factory.mktemp("model")
    return Case(kind, kind.fit(1, folder), folder)


@pytest.mark.parametrize("function", CHECKS)
def test_a_function_agrees_with_predict_or_refuses_as_the_manual_says(case, function):
    if reason := REFUSALS[case.kind.family].get(function):
        with pytest.raises((TypeError, ValueError), match=reason):
            CALLS[function](case)
    else:
        CHECKS[function](case)


def test_the_manual_shows_the_table_of_refusals():
    names = {"intervals": "`interval`, in a regression", "save": "`save` and `load`"}
    rows = [["", *REFUSALS], ["---"] * (len(REFUSALS) + 1)]
    for function in CHECKS:
        cells = ["no" if function in refused else "yes" for refused in REFUSALS.values()]
        rows.append([names.get(function, f"`{function}`"), *cells])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    page = (ROOT / "docs/guides/any-model.md").read_text(encoding="utf-8")
    assert f"\n{table}\n" in page, f"Put this table in the page:\n{table}"


def test_the_walk_meets_every_refusal_and_every_registered_kind(tmp_path):
    assert {name for refused in REFUSALS.values() for name in refused} <= CHECKS.keys()
    assert REFUSALS.keys() == {kind.family for kind in KINDS.values()}
    models = [kind.fit(1, tmp_path) for kind in KINDS.values()]
    own = [kind for kind in model_of.registry if kind.__module__.startswith("pyrandomforest")]
    unmet = [kind for kind in own if not any(isinstance(model, kind) for model in models)]
    assert unmet == [Model]


def test_a_gbm_s_dependence_follows_what_it_predicts_by_default(tmp_path):
    model = KINDS["gbm, bernoulli"].fit(1, tmp_path)
    curve = prf.partialPlot(model, NEW, "a", n_pt=3, plot=False)
    assert_allclose(curve.y, [prf.predict(model, NEW.assign(a=a)).mean() for a in curve.x])


def test_a_train_fit_travels_to_dask_workers_without_its_rows(tmp_path):
    plain, large = (tuned(NUMBER, "rf", proximity=each)(1, tmp_path) for each in (False, True))
    sizes = [len(pickle.dumps(model_of(fit).snapshot({}))) for fit in (plain, large)]
    assert sizes[1] - sizes[0] < len(DATA)  # The proximities would take its square.


def test_dependence_takes_the_labels_that_predict_takes(tmp_path):
    model = KINDS["gbm"].fit(1, tmp_path)
    rows = NEW.assign(g=["unseen", *NEW.g[1:]])
    curve = prf.partialPlot(model, rows, "a", n_pt=2, plot=False)
    assert_allclose(curve.y, [prf.predict(model, rows.assign(a=a)).mean() for a in curve.x])


@pytest.mark.parametrize("method", ["tree", "train"])
def test_dependence_on_an_ordered_factor_keeps_to_levels_where_codes_are_not_split(method):
    rows = DATA.assign(g=DATA.g.cat.as_ordered(), y=DATA.y + 9 * DATA.g.cat.codes)
    options = {"ntree": N_TREES, "trControl": trainControl("none"), "tuneGrid": GRIDS["rf"]}
    model = prf.tree(NUMBER, rows) if method == "tree" else train(NUMBER, rows, **options)
    curve = prf.partialPlot(model, rows, "g", n_pt=6, plot=False)
    assert curve.x.tolist() == ["p", "q", "r"]
    assert_allclose(curve.y, [prf.predict(model, rows.assign(g=g)).mean() for g in curve.x])
