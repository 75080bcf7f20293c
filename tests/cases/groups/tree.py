"""tree, with its printout, summary, predictions, pruning and cross-validation.

R is steered round the faults that are not copied:

- It reads each predictor's orderedness from the column before, so an ordered predictor is put
  between a constant ordered column and a constant numeric one.
- It gives a tie between classes to some training row's class, so `mended` applies the parent's.
- Under weights it misses the best split of a numeric column, so those cases have only
  factors.
- Its cv.tree neither weights the rows held out nor gives the folds the tree's limits, so `by_hand`
  does.
- Its predict stops a row at a split on the 27th to 32nd level, so factors have at most 26.
"""

import numpy as np
import pandas as pd

from pyrandomforest import (
    cv_tree,
    factor,
    load_dataset,
    na_omit,
    predict,
    prune_misclass,
    prune_tree,
    sample,
    summary,
    tree,
)
from tests.cases.case import Case
from tests.cases.tables import labelled, random_table

LIVE, RECORDED = 150, 10

_R = """
library(tree)
mended <- function(t) {{
  f <- t$frame
  number <- as.integer(rownames(f))
  for (i in seq_along(number)) {{
    above <- f$yval[match(number[i] %/% 2, number)]
    tied <- colnames(f$yprob)[f$yprob[i, ] == max(f$yprob[i, ])]
    f$yval[i] <- if (above %in% tied) as.character(above) else tied[1]
  }}
  t$frame <- f
  t
}}
by_hand <- function(t, method) {{
  folds <- sample(4, nrow(t$model), replace = TRUE)
  rows <- t$model[names(d)]
  k <- prune.tree(t, method = method)$k
  Reduce(`+`, lapply(unique(folds), function(fold) {{
    held <- folds == fold
    grown <- tree(y ~ ., rows[!held, ], weights = t$weights[!held], control = limits)
    prune.tree(if (classifies) mended(grown) else grown, k = k, newdata = rows[held, ],
               nwts = t$weights[held], method = method)$dev
  }}))
}}
classifies <- is.factor(d$y)
limits <- tree.control(5000{limits})
t <- tree(y ~ ., d, model = TRUE{arguments}, control = limits)
if (classifies) t <- mended(t)
f <- t$frame
s <- summary(t)
pruned <- prune.tree(t, best = best)
out <- list(
  node = as.integer(rownames(f)), var = f$var, n = f$n, dev = f$dev, yval = f$yval,
  splits = f$splits, yprob = f$yprob, where = t$where, total = c(s$size, s$df, s$dev),
  printed = capture.output(t), summarised = tail(capture.output(s), if (classifies) 3 else 5),
  fitted = predict(t), predicted = predict(t, new), reached = predict(t, new, type = "where"),
  sequence = unlist(prune.tree(t)[1:3]), tested = prune.tree(t, newdata = new)$dev,
  chosen = unlist(prune.tree(t, k = f$dev[1] * c(0.02, 0.1))[1:3]),
  pruned = as.integer(rownames(pruned$frame)), pruned_where = pruned$where)
if (classifies) out <- c(out, list(
  class = predict(t, new, type = "class"), misclass = unlist(prune.misclass(t)[1:3]),
  misclass_tested = prune.misclass(t, newdata = new)$dev))
usual <- all(t$weights == 1) && identical(limits, tree.control(5000))
out$cv <- if (usual) cv.tree(t, K = 4)$dev else by_hand(t, "deviance")
if (classifies) out$cv_misclass <- by_hand(t, "misclass")
out
"""


def _sequence(result):
    return np.concatenate([result.size, result.dev, result.k])


def _case(name, d, new, best=3, seed=1, kind="Rejection", **arguments):
    def python(d, new, best, **arguments):
        t = tree("y ~ .", d, na_action=na_omit, **arguments)
        f, s, pruned = t.frame, summary(t), prune_tree(t, best=best)
        classifies = s.misclass is not None
        out = {
            "node": f.index,
            **{name: f[name] for name in ("var", "n", "dev", "yval", "splits")},
            "yprob": f["yprob"] if classifies else None,
            "where": t.where,
            "total": [s.size, s.df, s.dev],
            "printed": str(t).split("\n"),
            "summarised": str(s).split("\n")[-3 if classifies else -5 :],
            "fitted": predict(t),
            "predicted": predict(t, new),
            "reached": predict(t, new, type="where"),
            "sequence": _sequence(prune_tree(t)),
            "tested": prune_tree(t, newdata=new).dev,
            "chosen": _sequence(prune_tree(t, k=f.dev[1] * np.array([0.02, 0.1]))),
            "pruned": pruned.frame.index,
            "pruned_where": pruned.where,
        }
        if classifies:
            out["class"] = predict(t, new, type="class")
            out["misclass"] = _sequence(prune_misclass(t))
            out["misclass_tested"] = prune_misclass(t, newdata=new).dev
        out["cv"] = cv_tree(t, K=4).dev
        return out | {
            "cv_misclass": cv_tree(t, None, prune_misclass, 4).dev if classifies else None
        }

    written = {key: f", {key} = {key}{' + 1' * (key == 'subset')}" for key in arguments}
    rows = written.pop("subset", "") + written.pop("weights", "")
    code = _R.format(arguments=rows, limits="".join(written.values()))
    inputs = {"d": d, "new": new, "best": best, **arguments}
    return Case(name, code, python, inputs, seed, kind)


def _dataset(name, response):
    d = load_dataset(name).rename(columns={response: "y"})
    return _case(name, d, d.dropna(subset="y").iloc[::12])


def _lab(Carseats):
    d = Carseats.assign(High=factor(np.where(Carseats.Sales > 8, "Yes", "No")))
    train = sample(400, 200)
    t = tree("High ~ . - Sales", d, subset=train)
    pruned = prune_misclass(t, best=9)
    return {
        "class": predict(pruned, d.drop(d.index[train]), type="class"),
        "used": str(summary(pruned)).split("\n")[3:],
        "short": pruned.to_string(pretty=3, digits=2).split("\n"),
        "letters": pruned.to_string(pretty=None).split("\n"),
    }


FIXED = [
    _dataset("Boston", "medv"),
    _dataset("iris", "Species"),
    _dataset("Hitters", "Salary"),
    _dataset("airquality", "Ozone"),
    Case(
        "a lab on Carseats",
        """library(tree)
        d <- transform(Carseats, High = factor(ifelse(Sales > 8, "Yes", "No")))
        train <- sample(400, 200)
        pruned <- prune.misclass(tree(High ~ . - Sales, d, subset = train), best = 9)
        printed <- capture.output(summary(pruned))
        list(class = predict(pruned, d[-train, ], type = "class"),
             used = printed[grep("^Variables", printed):length(printed)],
             short = capture.output(print(pruned, pretty = 3, digits = 2)),
             letters = capture.output(print(pruned, pretty = NULL)))""",
        _lab,
        {"Carseats": load_dataset("Carseats")},
        seed=2,
    ),
]


def _within_limits(x, most):
    """Merge levels until R takes them, and give each ordered column its two neighbours."""
    columns = {}
    for name, column in x.items():
        if column.dtype != "category":
            columns[name] = column
            continue
        count = min(len(column.cat.categories), 26 if column.cat.ordered else most)
        merged = labelled(column.cat.codes % count, count, ordered=column.cat.ordered)
        if column.cat.ordered:
            columns[f"before_{name}"] = labelled(np.zeros(len(x), int), 2, ordered=True)
        columns[name] = merged
        if column.cat.ordered:
            columns[f"after_{name}"] = 0.0
    return pd.DataFrame(columns)


def draw(rng):
    rows, classes = rng.randint(80, 220), rng.choice([0, 0, 2, 2, 3, 5])
    x, y = random_table(rng, rows + 25, classes)
    arguments, weighted = {}, rng.rand() < 0.25
    if weighted:
        telling = pd.factorize(y, sort=True)[0] / y.nunique() * 4 + x.spread * 2
        x = x.select_dtypes("category").assign(bin=labelled(telling.astype(int), 6))
        arguments["weights"] = rng.choice([0.25, 1, 1.5, 3], rows)
    d = _within_limits(x, 8 if classes > 2 else 26).assign(y=y)
    if rng.rand() < 0.4:
        for name in rng.choice(d.columns[:-1], 2):
            d[name] = d[name].mask((rng.rand(len(d)) < 0.08) & (d.index >= 10))
    if rng.rand() < 0.3 and not weighted:
        arguments["subset"] = np.r_[np.arange(10), rng.randint(0, rows, rows - 20)]
    limits = {"mincut": rng.choice([1, 2, 8]), "minsize": rng.choice([2, 7, 25])}
    if rng.rand() < 0.5:
        arguments.update([list(limits.items())[rng.randint(2)]])
    if rng.rand() < 0.5:
        arguments["mindev"] = rng.choice([0, 0.002, 0.02])
    return _case(
        "",
        d[:rows],
        d[rows:],
        best=rng.randint(2, 6),
        seed=rng.randint(10**6),
        kind=rng.choice(["Rejection", "Rounding"]),
        **arguments,
    )
