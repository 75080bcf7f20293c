"""`combine` and `grow`: R's trees, the figures that R has right, and R's draws."""

from pyrandomforest import combine, getTree, grow, predict, randomForest
from tests.cases.case import Case
from tests.cases.tables import random_table

LIVE, RECORDED = 60, 6
FIXED = []

# R's out-of-bag figures are wrong after both. Its test classes are right.
_R = """
fit <- function() randomForest(x, y, newdata, ntree = ntree, keep.forest = TRUE)
both <- randomForest::combine(fit(), fit())
list2env(list(all_x = x, all_y = y), globalenv())  # The only place where grow looks for them.
rf <- randomForest(all_x, all_y, ntree = ntree)
rf <- grow(grow(rf, 2), 3)
list(test = if (is.factor(y)) both$test$predicted, combined = predict(both, newdata),
     grown = predict(rf, newdata), last = getTree(rf, rf$ntree))
"""


def _python(x, y, newdata, ntree):
    both = combine(*(randomForest(x, y, newdata, ntree=ntree, keep_forest=True) for _ in "ab"))
    rf = grow(grow(randomForest(x, y, ntree=ntree), 2), 3)
    return {
        "test": both.test.predicted if both.classes else None,
        "combined": predict(both, newdata),
        "grown": predict(rf, newdata),
        "last": getTree(rf, rf.ntree),
    }


def draw(rng):
    x, y = random_table(rng, 80, rng.choice([0, 2, 3]))
    inputs = {"x": x[:60], "y": y[:60], "newdata": x[60:], "ntree": rng.randint(2, 30)}
    return Case("", _R, _python, inputs, rng.randint(2**31 - 1))
