"""pROC, ROCR, caTools' `sample_split`, and `rbinom`, with their printouts."""

import numpy as np
import pandas as pd

from pyrandomforest import load_dataset, rbinom, sample_split
from pyrandomforest.pROC import auc, ci_auc, coords, roc, roc_test
from pyrandomforest.ROCR import performance, prediction
from tests.cases.case import Case

LIVE, RECORDED = 400, 24

_R_PROC = """library(pROC)
r <- roc(y ~ a, d, levels = classes, direction = direction, percent = percent, ci = TRUE)
scale <- if (percent) 100 else 1
part <- roc(d$y, d$a, levels = classes, direction = direction, percent = percent,
            partial.auc = bounds * scale, partial.auc.focus = focus)
corrected <- auc(r, partial.auc = bounds * scale, partial.auc.focus = focus,
                 partial.auc.correct = TRUE)
list(thresholds = r$thresholds, sensitivities = r$sensitivities, specificities = r$specificities,
     cases = r$cases, auc = r$auc, ci = ci.auc(r, conf.level = level),
     printout = tail(capture.output(r), 3), all = coords(r, "all", ret = "all"),
     best = coords(r, "best", best.method = best, best.weights = weights),
     at = coords(r, at, ret = c("thr", "sp", "se", "acc", "ppv")),
     at_rate = coords(r, bounds * scale, input = focus),
     partial = part$auc, corrected = corrected, partial_points = coords(part, "all"),
     partial_printout = c(capture.output(part$auc), capture.output(corrected)))"""


def _proc(d, classes, direction, percent, level, best, weights, at, bounds, focus):
    shared = {"levels": classes, "direction": direction, "percent": percent, "quiet": True}
    r = roc("y ~ a", d, ci=True, **shared)
    bounds = np.array(bounds) * (100 if percent else 1)
    part = roc(d.y, d.a, partial_auc=bounds, partial_auc_focus=focus, **shared)
    corrected = auc(r, partial_auc=bounds, partial_auc_focus=focus, partial_auc_correct=True)
    fields = ("thresholds", "sensitivities", "specificities", "cases", "auc")
    return {name: r[name] for name in fields} | {
        "ci": ci_auc(r, conf_level=level),
        "printout": repr(r).split("\n")[-3:],
        "all": coords(r, "all", ret="all"),
        "best": coords(r, "best", best_method=best, best_weights=weights),
        "at": coords(r, at, ret=["thr", "sp", "se", "acc", "ppv"]),
        "at_rate": coords(r, bounds, input=focus),
        "partial": part.auc,
        "corrected": corrected,
        "partial_points": coords(part, "all"),
        "partial_printout": [repr(part.auc), repr(corrected)],
    }


def _proc_case(name, d, **given):
    inputs = {"d": d, "classes": ["no", "yes"], "direction": "auto", "percent": False}
    inputs |= {"level": 0.95, "best": "youden", "weights": [1, 0.5], "at": [0.5]}
    inputs |= {"bounds": [1, 0.8], "focus": "specificity"}
    return Case(name, _R_PROC, _proc, inputs | given)


_R_TEST = """library(pROC)
roc1 <- roc(d$y, d$a, direction = "<", percent = percent)
roc2 <- roc(head(d$y, rows), head(d$b, rows), direction = "<", percent = percent)
test <- roc.test(roc1, roc2, alternative = alternative, conf.level = level)
c(test[c("statistic", "estimate")], list(parameter = test$parameter, conf_int = test$conf.int,
  p_value = test$p.value, printout = capture.output(test)))"""


def _test(d, rows, percent, alternative, level):
    shared = {"direction": "<", "percent": percent, "quiet": True}
    curves = roc(d.y, d.a, **shared), roc(d.y[:rows], d.b[:rows], **shared)
    test = roc_test(*curves, alternative=alternative, conf_level=level)
    fields = ("statistic", "estimate", "parameter", "conf_int", "p_value")
    return {name: test[name] for name in fields} | {"printout": repr(test).split("\n")}


def _test_case(name, d, **given):
    inputs = {"d": d, "rows": len(d), "percent": False, "alternative": "two.sided", "level": 0.95}
    # The normal and t distributions are SciPy's.
    return Case(name, _R_TEST, _test, inputs | given, close={"p_value": 1e-11})


_MEASURES = ["acc", "err", "fpr", "fall", "tpr", "rec", "sens", "fnr", "miss", "tnr", "spec", "ppv"]
_MEASURES += ["prec", "npv", "pcfall", "pcmiss", "rpp", "rnp", "phi", "mat", "odds", "lift", "f"]
_R_ROCR = """library(ROCR)
p <- if (runs) prediction(list(d$a, d$b), list(d$y, d$y)) else prediction(d$a, d$y)
values <- function(...) unlist(performance(p, ...)@y.values)
pair <- performance(p, measures[1], measures[2])
c(sapply(measures, values, simplify = FALSE),
  list(cutoffs = unlist(p@cutoffs), tp = unlist(p@tp), fn = unlist(p@fn), auc = values("auc"),
       partial = values("auc", fpr.stop = share),
       weighted_f = values("f", alpha = share), cost = values("cost", cost.fp = 3, cost.fn = share),
       x = unlist(pair@x.values), y = unlist(pair@y.values), alpha = unlist(pair@alpha.values),
       names = sapply(measures, function(m) performance(p, m)@y.name),
       printout = unlist(lapply(list(p, pair, performance(p, "auc"), performance(p, "acc")),
                                capture.output))))"""


def _rocr(d, runs, measures, share):
    p = prediction([d.a, d.b], [d.y, d.y]) if runs else prediction(d.a, d.y)

    def values(measure, **options):
        return np.concatenate(performance(p, measure, **options).y_values)

    pair = performance(p, *measures[:2])
    shown = [p, pair, performance(p, "auc"), performance(p, "acc")]
    return {
        **{name: values(name) for name in [*measures, "auc"]},
        **{name: np.concatenate(p[name]) for name in ("cutoffs", "tp", "fn")},
        **{name: np.concatenate(pair[f"{name}.values"]) for name in ("x", "y", "alpha")},
        "partial": values("auc", fpr_stop=share),
        "weighted_f": values("f", alpha=share),
        "cost": values("cost", cost_fp=3, cost_fn=share),
        "names": [performance(p, name).y_name for name in measures],
        "printout": "\n".join(map(repr, shown)).split("\n"),
    }


def _rocr_case(name, d, **given):
    inputs = {"d": d, "runs": False, "measures": _MEASURES, "share": 0.3}
    return Case(name, _R_ROCR, _rocr, inputs | given)


def _split_case(name, y, ratio, *seeding):
    r = "list(split = caTools::sample.split(y, ratio))"
    inputs = {"y": y, "ratio": ratio}
    return Case(name, r, lambda y, ratio: {"split": sample_split(y, ratio)}, inputs, *seeding)


def _binomial_case(name, n, size, prob, *seeding):
    def python(n, size, prob):
        return {"counts": rbinom(n, size, prob)}

    inputs = {"n": n, "size": np.array(size, float), "prob": np.array(prob, float)}
    return Case(name, "list(counts = rbinom(n, size, prob))", python, inputs, *seeding)


_CARS = load_dataset("Carseats")[:120]
_SALES = pd.DataFrame(
    {"y": np.where(_CARS.Sales > 8, "yes", "no"), "a": _CARS.Price / 200, "b": _CARS.Age / 100}
)
_NEAR_TIES = pd.DataFrame({"y": ["no", "yes"] * 3, "a": 1 + np.arange(6) * 2.0**-52})
FIXED = [
    _proc_case("pROC", _SALES),
    _proc_case("pROC-percent", _SALES, percent=True, focus="sensitivity", best="closest.topleft"),
    _proc_case("pROC-neighbouring-doubles", _NEAR_TIES),
    _test_case("paired", _SALES),
    _test_case("unpaired", _SALES, rows=90, alternative="less"),
    _rocr_case("ROCR", _SALES),
    _rocr_case("ROCR-runs", _SALES, runs=True, measures=["prec", "rec"]),
    _split_case("split-classes", _SALES.y, 0.7),
    _split_case("split-numbers", _CARS.Sales, 0.75),
    _split_case("split-count", _CARS.Education, 50),
    _split_case("split-fractional-count", _CARS.Education, 40.5),
    _split_case("split-one-class", np.ones(10), 0.77),
    _binomial_case("rbinom-coin", 100, [1], [0.5]),
    _binomial_case("rbinom-certain", 12, [0, 5, 7], [0, 1, 0.3, 0.9]),
    _binomial_case("rbinom-rejection", 2000, [60, 100, 1000, 10**5], [0.5, 0.31, 0.8]),
    _binomial_case("rbinom-huge", 12, [2**31 - 1, 10, 3e9], [0.3, 0.9]),
]


def _scored_rows(rng, missing):
    rows = rng.randint(12, 90)
    positive = rng.permutation(np.append([0, 1] * 4, rng.rand(rows - 8) < rng.rand())) == 1
    scores = rng.randn(rows, 2) + np.outer(positive, rng.uniform(-0.5, 1.5, 2))
    scores = scores.round(rng.choice([0, 1, 15]))
    if missing:
        scores[rng.randint(rows), 0] = scores[rng.randint(rows), 1] = np.nan
    y = pd.Categorical(np.where(positive, "yes", "no"), rng.permutation(["no", "yes"]))
    return pd.DataFrame({"y": y, "a": scores[:, 0], "b": scores[:, 1]})


def draw(rng):
    kind, d = rng.randint(5), _scored_rows(rng, missing=rng.rand() < 0.3)
    seeding = int(rng.randint(2**31 - 1)), str(rng.choice(["Rejection", "Rounding"]))
    shared = {"percent": bool(rng.rand() < 0.3), "level": float(rng.choice([0.8, 0.95, 0.99]))}
    if kind == 0:
        return _proc_case(
            "",
            d,
            classes=rng.permutation(["no", "yes"]).tolist(),
            direction=str(rng.choice(["auto", "<", ">"])),
            best=str(rng.choice(["youden", "closest.topleft"])),
            weights=[1, 0.5] if rng.rand() < 0.5 else rng.uniform(0.1, 0.9, 2),
            at=rng.randn(3).round(1),
            bounds=rng.choice(11, 2, replace=False) / 10,
            focus=str(rng.choice(["specificity", "sensitivity"])),
            **shared,
        )
    if kind == 1:
        alternative = str(rng.choice(["two.sided", "less", "greater"]))
        return _test_case("", d, rows=len(d) - rng.randint(2), alternative=alternative, **shared)
    if kind == 2:
        measures, share = rng.choice(_MEASURES, 4, replace=False).tolist(), rng.randint(1, 10) / 10
        return _rocr_case(
            "", d.dropna(), runs=bool(rng.rand() < 0.3), measures=measures, share=share
        )
    if kind == 3:
        ratio = rng.randint(1, 20) / 20 if rng.rand() < 0.6 else rng.randint(1, len(d) - 2)
        return _split_case("", d[rng.choice(["y", "a"])], ratio, *seeding)
    sizes = np.floor(10 ** rng.uniform(0, rng.choice([2, 4, 7]), 3))
    return _binomial_case("", 300, sizes, rng.rand(rng.randint(1, 5)), *seeding)
