"""tidymodels after a seed: splits, recipes, workflows, searches and metrics.

The metrics are sums in another order than yardstick's, so they agree to rounding. So do the
columns that a recipe makes from an ordered factor, or as principal components up to their signs.
"""

import numpy as np
import pandas as pd

from pyrandomforest import factor, load_dataset, tidymodels as tm
from tests.cases.case import Case
from tests.cases.tables import equal_bins, labelled

_LIBRARY = "suppressMessages(library(tidymodels))\n"
_CLOSE = dict.fromkeys(["figures", "means", "errors", "rounded"], 1e-11)


def _in_r(value):
    if isinstance(value, bool):
        return str(value).upper()
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _call(name, columns=(), **options):
    """Return a call for R's pipe. A selector's text is the same in both languages."""
    arguments = [*columns, *(f"{key} = {_in_r(value)}" for key, value in options.items())]
    return f"{name}({', '.join(arguments)})"


def random_table(rng, n_rows, n_classes, has_gaps):
    def labels(count, power):
        shares = np.arange(1, count + 1.0) ** -power
        return rng.choice(["b", "a b", "C", "1", "e", "f"][:count], n_rows, p=shares / shares.sum())

    d = pd.DataFrame({"a": rng.normal(size=n_rows), "p": rng.exponential(size=n_rows) + 0.1})
    d["twin"], d["flat"] = d.a + rng.normal(size=n_rows) / 4, 1.0
    d["rare"], d["k"] = (np.arange(n_rows) % 40 == 0) * 1.0, rng.randint(0, 7, n_rows)
    d["g"], d["t"] = pd.Categorical(labels(6, 2), [*"fe1C", "a b", "b"]), labels(3, 0.5)
    d["o"], d["flag"] = pd.Categorical(rng.randint(1, 4, n_rows), ordered=True), d.a + d.p > 1
    y = d.a + (d.t == "b") + rng.normal(size=n_rows)
    d["y"] = labelled(equal_bins(y.to_numpy(), n_classes), n_classes) if n_classes else y
    for name in ("a", "p", "g", "t") if has_gaps else ():
        d[name] = d[name].mask(rng.rand(n_rows) < 0.1)
    return d


def random_steps(rng, has_gaps):
    """Draw steps in an order that leaves no missing value."""
    numbers, labels = ["all_numeric_predictors()"], ["all_nominal_predictors()"]
    fills = [
        (rng.choice(["impute_mean", "impute_median"]), numbers, {}),
        (rng.choice(["impute_mode", "unknown"]), ["g", "t"], {}),
    ]
    early = [("indicate_na", ["t", "a:p"], {}), ("rm", ["flag"], {}), ("novel", ["t"], {})]
    late = [
        ("log", ["p"], {"base": float(rng.choice([np.e, 10, 3])), "offset": 1}),
        ("other", ["g"], {"threshold": float(rng.choice([0.05, 0.2, 9]))}),
        ("integer", ["o", "t"], {"zero_based": bool(rng.rand() < 0.5)}),
        ("dummy", [*labels, "-o"], {"one_hot": bool(rng.rand() < 0.5)}),
        (rng.choice(["zv", "nzv"]), ["all_predictors()"], {}),
        ("corr", ["a", "p", "twin"], {"threshold": 0.8}),
        (rng.choice(["center", "scale", "normalize"]), ["all_double_predictors()"], {}),
    ]
    some = [[step for step in part if rng.rand() < 0.5] for part in (early, late)]
    if {"scale", "normalize"} & {kind for kind, *_ in some[1]}:  # R divides a constant by 0.
        some[1].insert(-1, ("zv", ["all_predictors()"], {}))
    return some[0] + fills * has_gaps + some[1]


def _recipe(steps, d):
    made = tm.recipe("y ~ .", d)
    for kind, columns, options in steps:
        made = getattr(made, f"step_{kind}")(columns, **options)
    return made


def r_recipe(steps):
    return " |> ".join(["recipe(y ~ ., d)", *(_call(f"step_{k}", c, **o) for k, c, o in steps)])


_SEARCH = """
split <- %s
folds <- training(split) |> %s
flow <- workflow(%s, %s)
found <- tune_grid(flow, folds, grid = grid, metrics = metric_set(%s),
  control = control_grid(save_pred = TRUE))
summary <- collect_metrics(found); held <- collect_predictions(found)
best <- select_best(found, metric = "%s")
last <- flow |> finalize_workflow(best) |> last_fit(split, metrics = metric_set(%s))
final <- extract_workflow(last)
list(rows = split$in_id, folds = unlist(lapply(folds$splits, `[[`, "in_id")), ids = folds$id,
  means = summary$mean, errors = 1 + summary$std_err, config = summary$.config,
  figures = 1 + collect_metrics(last)$.estimate, columns = names(held), best = best$.config,
  held = held[[1]], held_rows = held$.row, augmented = names(augment(final, testing(split))),
  predicted = predict(final, testing(split))[[1]], names = vip::vi(final)$Variable,
  importance = vip::vi(final)$Importance)
"""


def _search(rng, n_classes, has_gaps):
    steps, uses_formula = random_steps(rng, has_gaps), not has_gaps and rng.rand() < 0.3
    strata = {"strata": str(rng.choice(["y", "g", "a"]))} if rng.rand() < 0.7 else {}
    kind, sizes = [
        ("vfold_cv", {"v": 3, **strata}),
        ("vfold_cv", {"v": 2, "repeats": 2, **strata}),
        ("bootstraps", {"times": 3, **strata}),
        ("group_vfold_cv", {"group": "k", "v": 3}),
    ][rng.randint(4)]
    engine, mode = (
        rng.choice(["ranger", "randomForest"]),
        "classification" if n_classes else "regression",
    )
    own = {"importance": "impurity"} if engine == "ranger" else {}
    names = ["accuracy", "kap", "sens", "spec", "f_meas", "roc_auc", "brier_class", "mn_log_loss"]
    names = list(rng.choice(names, 3, replace=False)) if n_classes else ["rmse", "rsq", "mae"]
    model = f'rand_forest("{mode}", mtry = tune(), trees = 9, min_n = tune())'
    model += " |> " + _call("set_engine", [f'"{engine}"'], **own)

    def python(d, grid):
        split = tm.initial_split(d, 0.7, **strata)
        folds = getattr(tm, kind)(tm.training(split), **sizes)
        spec = tm.rand_forest(mode, mtry=tm.tune(), trees=9, min_n=tm.tune())
        before = "y ~ ." if uses_formula else _recipe(steps, d)
        flow = tm.workflow(before, spec.set_engine(engine, **own))
        metrics, control = tm.metric_set(*(getattr(tm, n) for n in names)), tm.control_grid(True)
        found = flow.tune_grid(folds, grid=grid, metrics=metrics, control=control)
        summary, held = found.collect_metrics(), found.collect_predictions()
        best = found.select_best(names[0])
        last = flow.finalize_workflow(best).last_fit(split, metrics=metrics)
        final, test = last.extract_workflow(), tm.testing(split)
        return {
            "rows": split.in_id + 1,
            "folds": np.concatenate([each.in_id for each in folds.splits]) + 1,
            "ids": folds.ids.id,
            "means": summary["mean"],
            "errors": 1 + summary.std_err,
            "config": summary[".config"],
            "figures": 1 + last.collect_metrics()[".estimate"],
            "columns": held.columns,
            "best": best[".config"],
            "held": held.iloc[:, 0],
            "held_rows": held[".row"] + 1,
            "augmented": final.augment(test).columns,
            "predicted": final.predict(test).iloc[:, 0],
            "names": tm.vi(final).Variable,
            "importance": tm.vi(final).Importance,
        }

    calls = _call("initial_split", ["d", "0.7"], **strata), _call(kind, **sizes)
    before, listed = "y ~ ." if uses_formula else r_recipe(steps), ", ".join(names)
    return _SEARCH % (*calls, before, model, listed, names[0], listed), python


_BAKE = """
prepped <- prep(%s)
numbers <- function(table) unlist(lapply(table, as.numeric))
both <- rbind(bake(prepped, NULL), bake(prepped, new))
list(names = names(both), levels = unlist(lapply(both, levels)), %s = %s)
"""


def _bake(steps, is_rounded=False):
    def python(d, new):
        prepped = _recipe(steps, d).prep()
        both = pd.concat([prepped.bake(None), prepped.bake(new)])
        factors = both.select_dtypes("category")
        codes = {name: own.cat.codes.mask(own.isna()) + 1 for name, own in factors.items()}
        values = both.assign(**codes).to_numpy(float)
        return {
            "names": both.columns,
            "levels": [str(k) for _, own in factors.items() for k in own.cat.categories] or None,
            **({"rounded": 1 + abs(values)} if is_rounded else {"values": values}),
        }

    result = ("rounded", "1 + abs(numbers(both))") if is_rounded else ("values", "numbers(both)")
    return _BAKE % (r_recipe(steps), *result), python


def draw(rng):
    n_classes, has_gaps = rng.choice([0, 2, 3]), bool(rng.rand() < 0.5)
    d = random_table(rng, rng.choice([150, 220]), n_classes, has_gaps)
    if rng.rand() < 0.5:
        code, python = _bake(random_steps(rng, has_gaps))
        inputs = {"d": d[20:], "new": d[:20]}
    else:
        code, python = _search(rng, n_classes, has_gaps)
        inputs = {"d": d, "grid": pd.DataFrame({"min_n": [9, 2, 4], "mtry": [1, 3, 1]})}
    return Case("", _LIBRARY + code, python, inputs, rng.randint(10**6), close=_CLOSE)


_GROUPS = """
folds <- group_vfold_cv(d, k, v = 3, repeats = 2, strata = band)
list(rows = unlist(lapply(folds$splits, `[[`, "in_id")), ids = folds$id2)
"""


def _groups(d):
    folds = tm.group_vfold_cv(d, "k", 3, 2, strata="band")
    return {"rows": np.concatenate([s.in_id for s in folds.splits]) + 1, "ids": folds.ids.id2}


_PARSNIP = """
fit <- fit(rand_forest("regression", mtry = .cols(), trees = 9), Sales ~ . + sqrt(Age), d)
table <- augment(fit, d)
list(names = names(table), residuals = table$.resid)
"""


def _parsnip(d):
    table = (
        tm.rand_forest("regression", mtry=tm.cols(), trees=9)
        .fit("Sales ~ . + sqrt(Age)", d)
        .augment(d)
    )
    return {"names": table.columns, "residuals": table[".resid"]}


_FIT = """
steps <- recipe(y ~ ., d) |> step_impute_mode(g, t) |> step_impute_mean(a, p)
fit <- fit(workflow(steps, rand_forest("classification", engine, trees = 9)), d[1:100, ])
list(shares = predict(fit, d[1:100, ], type = "prob"), classes = predict(fit, d[1:100, ])[[1]])
"""


def _fit(d, engine):
    steps = tm.recipe("y ~ .", d).step_impute_mode("g", "t").step_impute_mean("a", "p")
    fit = tm.workflow(steps, tm.rand_forest("classification", engine, trees=9)).fit(d[:100])
    return {"shares": fit.predict(d[:100], "prob"), "classes": fit.predict(d[:100]).iloc[:, 0]}


_TUNED_STEP = """
steps <- recipe(Sales ~ ., d) |> step_corr(all_numeric_predictors(), threshold = tune())
flow <- workflow(steps, rand_forest("regression", trees = 5, min_n = tune()))
grid <- grid_regular(extract_parameter_set_dials(flow), levels = c(2, 3))[-c(1, 2), ]
summary <- collect_metrics(tune_grid(flow, %s, grid = grid))
list(means = summary$mean, config = summary$.config, values = summary[1:2])
"""


def _tuned_step(d, resample=lambda d: tm.vfold_cv(d, 2)):
    steps = tm.recipe("Sales ~ .", d).step_corr(tm.all_numeric_predictors(), threshold=tm.tune())
    flow = tm.workflow(steps, tm.rand_forest("regression", trees=5, min_n=tm.tune()))
    grid = tm.grid_regular(flow.extract_parameter_set_dials(), levels=[2, 3])[2:]
    summary = flow.tune_grid(resample(d), grid=grid).collect_metrics()
    return {"means": summary["mean"], "config": summary[".config"], "values": summary.iloc[:, :2]}


# R's brier_class ignores event_level.
_METRICS = """
two <- transform(d, truth = factor(truth == "VF"), guess = factor(guess == "VF"))
ways <- c("macro", "macro_weighted", "micro")
rates <- sapply(c(sens, spec, f_meas), function(f) c(
  sapply(ways, function(way) f(d, truth, guess, estimator = way)$.estimate),
  f(two, truth, guess, event_level = "second")$.estimate))
areas <- sapply(ways[1:2], function(way) roc_auc(d, truth, VF:L, estimator = way)$.estimate)
late <- metric_set(roc_auc, mn_log_loss)(two, truth, VF, event_level = "second")
list(figures = c(rates, areas, late$.estimate), rounded = 1 + roc_curve(d, truth, VF:L)[-1],
  table = conf_mat(d, truth, guess)$table)
"""


def _metrics(d):
    two = d.assign(truth=d.truth == "VF", guess=d.guess == "VF")
    ways = [{"estimator": way} for way in ("macro", "macro_weighted", "micro")]
    asked = [*((d, way) for way in ways), (two, {"event_level": "second"})]
    rates = [
        f(t, "truth", "guess", **how) for f in (tm.sens, tm.spec, tm.f_meas) for t, how in asked
    ]
    areas = [tm.roc_auc(d, "truth", "VF:L", **way) for way in ways[:2]]
    late = tm.metric_set(tm.roc_auc, tm.mn_log_loss)
    figures = pd.concat([*rates, *areas, late(two, "truth", "VF", event_level="second")])
    return {
        "figures": figures[".estimate"],
        "rounded": 1 + tm.roc_curve(d, "truth", "VF:L").iloc[:, 1:],
        "table": tm.conf_mat(d, "truth", "guess").table,
    }


def _fixed(name, code, python, **inputs):
    return Case(name, _LIBRARY + code, python, inputs, close=_CLOSE)


_RNG, _SEATS, _CLASSES = np.random.RandomState(1), load_dataset("Carseats"), ["VF", "F", "M", "L"]
_PLAIN = random_table(_RNG, 90, 0, False)
_SHARES = pd.DataFrame(_RNG.dirichlet([1] * 4, 60).round(2), columns=_CLASSES)
_SHARES["truth"], _SHARES["guess"] = (
    pd.Categorical(_RNG.choice(_CLASSES, 60), _CLASSES) for _ in range(2)
)
_COMPONENTS = [("normalize", ["a:twin"], {}), ("pca", ["a:twin", "k"], {"threshold": 0.95})]
_UNSEEN = _PLAIN[:9].assign(t="unseen", k=99)
_CATCHERS = {"novel": {}, "other": {"threshold": 0.3}, "integer": {"zero_based": True}}

FIXED = [
    _fixed(
        "groups",
        _GROUPS,
        _groups,
        d=pd.DataFrame({"k": (k := _RNG.randint(0, 20, 70)), "band": factor(k % 3)}),
    ),
    _fixed("parsnip", _PARSNIP, _parsnip, d=_SEATS),
    *(
        _fixed(f"fit-{engine}-{n}", _FIT, _fit, d=random_table(_RNG, n, 3, True), engine=engine)
        for engine, n in (("ranger", 120), ("ranger", 1100), ("randomForest", 120))
    ),
    _fixed("tuned-step", _TUNED_STEP % "vfold_cv(d, 2)", _tuned_step, d=_SEATS),
    _fixed(
        "lone-resample",
        _TUNED_STEP % "bootstraps(d, 1)",
        lambda d: _tuned_step(d, lambda d: tm.bootstraps(d, 1)),
        d=_SEATS,
    ),
    _fixed("metrics", _METRICS, _metrics, d=_SHARES),
    _fixed("contrasts", *_bake([("dummy", ["o"], {})], True), d=_PLAIN, new=_PLAIN[:3]),
    _fixed("components", *_bake(_COMPONENTS, True), d=_PLAIN, new=_PLAIN[:3]),
    *(
        _fixed(f"unseen-{kind}", *_bake([(kind, ["t"], options)]), d=_PLAIN, new=_UNSEEN)
        for kind, options in _CATCHERS.items()
    ),
]
LIVE, RECORDED = 60, 14
