"""caret's functions of a table or a vector: preprocessing, dummies, summaries and sampling."""

import numpy as np
import pandas as pd

from pyrandomforest import caret, load_dataset, predict
from tests.cases.case import Case
from tests.cases.groups.caret import PREAMBLE, shown
from tests.cases.tables import labelled

LIVE, RECORDED = 120, 12


def untidy(rng, rows=60, missing=0.0):
    """Correlated, constant and nearly constant numbers, with two factors."""
    common = rng.randn(rows)
    table = pd.DataFrame({f"v{k}": common * rng.rand() * 4 + rng.randn(rows) + k for k in range(5)})
    table = table.mask(rng.rand(rows, 5) < missing)
    table = table.assign(flat=2.5, rare=1.0 * (np.arange(rows) == 3), count=rng.poisson(3, rows))
    return table.assign(
        f=labelled(rng.permutation(rows) % 3, 3), g=labelled(rng.permutation(rows) % 2, 2, "G")
    )


_PREPROCESS = """
p <- preProcess(d[1:40, ], steps, cutoff = cutoff, rangeBounds = bounds)
made <- predict(p, d)
list(text = shown(p), names = names(made), values = Filter(is.numeric, made), mean = p$mean,
     std = p$std, median = p$median, ranges = p$ranges,
     metrics = nearZeroVar(d, saveMetrics = TRUE), near = nearZeroVar(d, 1.5, 30) - 1)"""


def _preprocess(d, steps, cutoff, bounds):
    learned = caret.preProcess(d[:40], steps, cutoff=cutoff, rangeBounds=bounds)
    made = predict(learned, d)
    results = {name: learned[name] for name in ("mean", "std", "median", "ranges")}
    results |= {
        "text": shown(learned),
        "names": made.columns,
        "near": caret.nearZeroVar(d, 1.5, 30),
    }
    results["metrics"] = caret.nearZeroVar(d, saveMetrics=True).astype(float)
    return results | {"values": made.select_dtypes("number")}


def _preprocess_case(name, d, steps, cutoff=0.7, bounds=(0.0, 1.0)):
    inputs = {"d": d, "steps": steps, "cutoff": cutoff, "bounds": list(bounds)}
    return Case(name, PREAMBLE + _PREPROCESS, _preprocess, inputs)


_CORRELATION = """list(exact = findCorrelation(m, cutoff) - 1,
  quick = findCorrelation(m, cutoff, exact = FALSE) - 1)"""


def _correlation(m, cutoff):
    quick = caret.findCorrelation(m, cutoff, exact=False)
    return {"exact": caret.findCorrelation(m, cutoff), "quick": quick}


def _correlation_case(name, table, cutoff):
    # Rounding makes the matrix the same on any machine, and gives ties.
    inputs = {"m": table.corr().round(2).to_numpy(), "cutoff": cutoff}
    return Case(name, PREAMBLE + _CORRELATION, _correlation, inputs)


_DUMMIES = """
v <- dummyVars(as.formula(formula), d, sep = sep, levelsOnly = only, fullRank = full)
made <- predict(v, d)
list(text = grep("^<environment", shown(v), value = TRUE, invert = TRUE),
     names = colnames(made), values = made)"""


def _dummies(d, formula, sep, only, full):
    planned = caret.dummyVars(formula, d, sep, only, full)
    made = predict(planned, d)
    return {"text": shown(planned), "names": made.columns, "values": made}


def _dummies_case(name, formula, sep=".", only=False, full=False):
    d = untidy(np.random.RandomState(0), 12, 0.1)[["v0", "v1", "f", "g", "count"]]
    d = d.assign(
        flag=d["count"] > 2, word=list("pqr" * 4), o=labelled(np.arange(12) % 2, 2, "O", True)
    )
    d.loc[4, "f"] = None
    inputs = {"d": d, "formula": formula, "sep": sep, "only": only, "full": full}
    # R's polynomial contrasts come from its BLAS.
    return Case(name, PREAMBLE + _DUMMIES, _dummies, inputs, close={"values": 1e-14})


_SUMMARIES = """
lev <- levels(d$obs)
two <- length(lev) == 2
multi <- multiClassSummary(d, lev)
list(roc = if (two) twoClassSummary(d, lev), pr = if (two) prSummary(d, lev),
     loss = mnLogLoss(d, lev), multi = multi, names = names(multi),
     plain = multiClassSummary(d[1:2], lev), post = postResample(d$pred, d$obs),
     errors = c(RMSE(a, b), MAE(a, b), R2(a, b), R2(a, b, "traditional"), postResample(a, b)),
     down = downSample(data.frame(a), d$obs)$a, up = upSample(data.frame(a), d$obs)$a,
     folds = unlist(folds <- createMultiFolds(b, 3, 2)) - 1, fold_names = names(folds),
     boot = createResample(b, 2, list = FALSE) - 1)"""


def _summaries(d, a, b):
    two, multi = len(d.obs.cat.categories) == 2, caret.multiClassSummary(d)
    errors = [caret.RMSE(a, b), caret.MAE(a, b), caret.R2(a, b), caret.R2(a, b, "traditional")]
    return {
        "roc": caret.twoClassSummary(d) if two else None,
        "pr": caret.prSummary(d) if two else None,
        "loss": caret.mnLogLoss(d),
        "multi": multi,
        "names": multi.index,
        "plain": caret.multiClassSummary(d.iloc[:, :2]),
        "post": caret.postResample(d.pred, d.obs),
        "errors": [*errors, *caret.postResample(a, b)],
        "down": caret.downSample({"a": a}, d.obs).a,
        "up": caret.upSample({"a": a}, d.obs).a,
        "folds": np.concatenate(list((folds := caret.createMultiFolds(b, 3, 2)).values())),
        "fold_names": list(folds),
        "boot": caret.createResample(b, 2, list=False),
    }


def _summaries_case(name, rng, classes, rows, trees, **seeding):
    truth = np.concatenate([np.arange(2 * classes) % classes, rng.randint(0, classes, rows)])
    votes = [rng.multinomial(trees, rng.dirichlet(1 + (np.arange(classes) == k))) for k in truth]
    d = pd.DataFrame(
        {"obs": labelled(truth, classes), "pred": labelled(np.argmax(votes, 1), classes)}
    )
    d[list(d.obs.cat.categories)] = np.divide(votes, trees)
    inputs = {"d": d, "a": rng.rand(len(d)), "b": rng.rand(len(d))}
    return Case(name, PREAMBLE + _SUMMARIES, _summaries, inputs, **seeding)


_RATES = """
all <- list(sensitivity, specificity, posPredValue, negPredValue, precision, recall, F_meas)
each <- function(...) sapply(all, function(f) f(...))
last <- tail(levels(d$obs), 1)
counts <- table(d$pred, d$obs)
two <- nlevels(d$obs) == 2
list(table = each(counts, last), first = if (two) each(d$pred, d$obs),
     last = if (two) each(d$pred, d$obs, last), several = if (!two) each(counts, levels(d$obs)[-1]),
     unpredicted = if (two) c(each(d$some, d$obs), each(d$some, d$obs, na.rm = FALSE)),
     options = c(posPredValue(counts, last, 0.25), negPredValue(counts, last, 0.25),
                 F_meas(counts, last, 2)))"""


def _rates(d):
    functions = [caret.sensitivity, caret.specificity, caret.posPredValue, caret.negPredValue]
    functions += [caret.precision, caret.recall, caret.F_meas]

    def each(*given):
        return [function(*given) for function in functions]

    levels, counts = list(d.obs.cat.categories), pd.crosstab(d.pred, d.obs)
    last, results = levels[-1], {"table": each(counts, levels[-1])}
    results["options"] = [
        *(function(counts, last, prevalence=0.25) for function in functions[2:4]),
        caret.F_meas(counts, last, beta=2),
    ]
    if len(levels) > 2:
        return results | {"several": each(counts, levels[1:])}
    results["unpredicted"] = each(d.some, d.obs) + [
        function(d.some, d.obs, **({} if function in functions[2:4] else {"na_rm": False}))
        for function in functions
    ]
    return results | {"first": each(d.pred, d.obs), "last": each(d.pred, d.obs, last)}


def _rates_case(name, rng, classes):
    truth = rng.randint(0, classes, 70)
    guess = np.where(rng.rand(70) < 0.4, truth, rng.randint(0, classes, 70))
    d = pd.DataFrame({"obs": labelled(truth, classes), "pred": labelled(guess, classes)})
    return Case(name, PREAMBLE + _RATES, _rates, {"d": d.assign(some=d.pred.mask(d.index < 9))})


_RNG = np.random.RandomState(0)
FIXED = [
    _preprocess_case("center-and-scale", untidy(_RNG), ["center", "scale"]),
    _preprocess_case("scale-and-fill", untidy(_RNG, missing=0.1), ["medianImpute", "scale", "zv"]),
    _preprocess_case(
        "range", untidy(_RNG, missing=0.1), ["range", "medianImpute"], bounds=(-1, 2.3)
    ),
    _preprocess_case("filters", untidy(_RNG, missing=0.1), ["corr", "nzv", "center"]),
    _preprocess_case("repeated-column", untidy(_RNG).eval("v5 = 3 * v1 + 1"), ["zv", "corr"], 0.95),
    _correlation_case("correlation-Boston", load_dataset("Boston"), 0.6),
    _dummies_case("dummies-all", "~ ."),
    _dummies_case("dummies-full-rank", "count ~ .", "_", full=True),
    _dummies_case("dummies-levels-only", "~ f + v0", only=True),
    _dummies_case("dummies-crossed", "~ f * g + v0:f + log(count + 1)"),
    _dummies_case("dummies-nested", "~ f/g + flag:v0 + v1:v0 + o:word", full=True),
    _dummies_case("dummies-no-intercept", "~ v0 + (g + f + flag)^2 - 1", full=True),
    _summaries_case("summaries-two", _RNG, 2, 60, 10),
    _summaries_case("summaries-four", _RNG, 4, 60, 5),
    _rates_case("rates-two", _RNG, 2),
    _rates_case("rates-three", _RNG, 3),
]


def draw(rng):
    kind = rng.choice(["preprocess", "correlation", "summaries", "dummies"])
    if kind == "preprocess":
        steps = [["center"], ["scale"], ["center", "scale"], ["range"]][rng.randint(4)]
        steps += [[], ["zv"], ["nzv"], ["corr", "zv"], ["nzv", "corr"]][rng.randint(5)]
        steps += ["medianImpute"] * rng.randint(2)
        d = untidy(rng, missing=rng.choice([0, 0.1]))
        return _preprocess_case("", d, steps, rng.uniform(0.5, 0.9), (-rng.rand(), rng.rand()))
    if kind == "correlation":
        width = rng.randint(2, 15)
        table = pd.DataFrame(rng.randn(30, width) + rng.randn(30, 1) * 3 * rng.rand(width))
        return _correlation_case("", table, rng.uniform(0.3, 0.9))
    if kind == "dummies":
        names = ["v0", "v1", "f", "g", "flag", "o"]
        terms = [
            rng.choice([":", "*"]).join(rng.permutation(names)[: rng.randint(1, 4)])
            for _ in range(rng.randint(1, 4))
        ]
        formula = "~ " + " + ".join(terms) + rng.choice(["", "", " - 1"])
        return _dummies_case("", formula, full=bool(rng.randint(3)))
    sizes = rng.choice([2, 2, 3, 5]), rng.choice([8, 40, 200]), rng.choice([3, 20, 500])
    return _summaries_case("", rng, *sizes, seed=int(rng.randint(10**6)))
