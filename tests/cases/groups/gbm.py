"""gbm, with its printout, predictions, influence, marginal effects and choice of trees."""

from pyrandomforest import gbm, gbm_perf, load_dataset, plot, predict, summary
from tests.cases.case import Case
from tests.cases.tables import random_table

LIVE, RECORDED = 120, 10

_R = """
library(gbm)
g <- gbm(y ~ ., distribution, d{rows}{arguments})
influence <- summary(g, plotit = FALSE)
printed <- capture.output(g)
list(
  start = g$initF, fit = g$fit, train = g$train.error, valid = g$valid.error,
  improve = g$oobag.improve, cv = g$cv.error, cv_fitted = g$cv.fitted,
  printed = printed[grep("^A gradient", printed):length(printed)],
  predicted = predict(g, new), staged = predict(g, new, c(3, 1), "response"),
  var = influence$var, influence = pmax(influence$rel.inf, 0, na.rm = TRUE),
  early = summary(g, n.trees = 4, plotit = FALSE, order = FALSE, normalize = FALSE)$rel.inf,
  effect = plot(g, shown, continuous.resolution = 7, return.grid = TRUE, type = scale)$y,
  best = if (g$bag.fraction < 1) c(gbm.perf(g, FALSE), gbm.perf(g, FALSE, method = "OOB")))
"""


def _python(d, new, distribution, shown, scale, **arguments):
    g = gbm("y ~ .", distribution, d, **arguments)
    influence = summary(g, plotit=False)
    bagged = g.bag_fraction < 1
    return {
        "start": g.initF,
        "fit": g.fit,
        "train": g.train_error,
        "valid": g.valid_error,
        "improve": g.oobag_improve,
        "cv": g.cv_error,
        "cv_fitted": g.cv_fitted,
        "printed": str(g).split("\n")[1:],
        "predicted": predict(g, new),
        "staged": predict(g, new, [3, 1], "response"),
        "var": influence["var"],
        "influence": influence["rel.inf"],
        "early": summary(g, n_trees=4, plotit=False, order=False, normalize=False)["rel.inf"],
        "effect": plot(g, shown, continuous_resolution=7, return_grid=True, type=scale)["y"],
        "best": [gbm_perf(g, False), gbm_perf(g, False, method="OOB")] if bagged else None,
    }


def _case(name, d, new, distribution, shown, seed=1, kind="Rejection", **arguments):
    written = "".join(f", {key.replace('_', '.')} = {key}" for key in arguments if key != "subset")
    code = _R.format(rows="[subset + 1, ]" * ("subset" in arguments), arguments=written)
    scale = "response" if distribution == "bernoulli" else "link"
    inputs = {"d": d, "new": new, "distribution": distribution, "shown": shown, "scale": scale}
    return Case(name, code, _python, inputs | arguments, seed, kind)


_BOSTON = load_dataset("Boston").rename(columns={"medv": "y"})
_CARSEATS = load_dataset("Carseats").rename(columns={"Sales": "y"})
_CARSEATS["y"] = (_CARSEATS.y > 8) * 1
_OZONE = load_dataset("airquality").rename(columns={"Temp": "y"})

FIXED = [
    _case("Boston", _BOSTON, _BOSTON[::20], "gaussian", ["lstat"], interaction_depth=4),
    _case(
        "folds in other processes", _BOSTON, _BOSTON[:9], "gaussian", ["rm"], cv_folds=3, n_cores=2
    ),
    _case("folds in one process", _BOSTON, _BOSTON[:9], "gaussian", ["rm"], cv_folds=3, n_cores=1),
    _case("Carseats", _CARSEATS, _CARSEATS[:20], "bernoulli", ["Price", "ShelveLoc"]),
    _case("gaps", _OZONE, _OZONE[:30], "gaussian", ["Ozone"], n_trees=600, interaction_depth=3),
]


def draw(rng):
    rows, bernoulli = rng.randint(120, 260), rng.rand() < 0.45
    x, y = random_table(rng, rows + 20, 2 * bernoulli)
    if rng.rand() < 0.5:
        for name in rng.choice(x.columns, 3):
            x[name] = x[name].mask(rng.rand(len(x)) < rng.choice([0.03, 0.3]))
    d = x.assign(y=y.cat.codes.astype(int) if bernoulli else y)
    options = {
        "interaction_depth": rng.choice([2, 3, 6, 20]),
        "n_minobsinnode": rng.choice([1, 3, 7]),
        "shrinkage": rng.choice([0.001, 0.05] if bernoulli else [0.001, 0.2, 0.9]),
        "bag_fraction": rng.choice([0.63, 0.8, 1]),
        "train_fraction": rng.choice([0.75, 0.9]),
    }
    arguments = {key: value for key, value in options.items() if rng.rand() < 0.55}
    if rng.rand() < 0.25:
        arguments |= {"cv_folds": rng.randint(3, 6), "n_cores": 1}
    elif rng.rand() < 0.4:  # R moves a fold's rows but not their weights, so no case has both.
        arguments["weights"] = rng.choice([0.2, 1, 1.5, 3], rows)
    elif rng.rand() < 0.3:
        arguments["subset"] = rng.randint(0, rows, rows)
    return _case(
        "",
        d[:rows],
        d[rows:],
        "bernoulli" if bernoulli else "gaussian",
        list(rng.choice(x.columns, rng.randint(1, 3), replace=False)),
        seed=rng.randint(10**6),
        kind=rng.choice(["Rejection", "Rounding"]),
        n_trees=rng.randint(8, 70),
        **arguments,
    )
