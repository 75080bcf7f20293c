"""Seeded fits of small tables against R, and small bags of a large table against other forests."""

from functools import partial
from importlib import import_module

from benchmarks.measure import THREADS, apart, measure, measure_r
from benchmarks.workloads import friedman
from pyrandomforest import load_dataset, randomForest, ranger, set_seed, train, trainControl

ROWS, BAG, TREES = 300_000, 3_000, 30


def _seeded(call, code, repeats=5):
    """Time a call on iris after a seed. R's clock counts whole milliseconds, hence the repeats."""
    iris = load_dataset("iris")

    def ours():
        for _ in range(repeats):
            set_seed(1)
            call(iris)
        set_seed(None)

    ours()
    loop = f"for (i in 1:{repeats}) {{ set.seed(1); {code} }}; 0"
    setup = f"suppressMessages({{ library(randomForest); {code} }})"
    return measure(ours).seconds / repeats, "R", measure_r(loop, setup).seconds / repeats


def _forest(**settings):
    return partial(randomForest, "Species ~ .", n_jobs=THREADS, **settings)


def _train(iris):
    control = trainControl(method="cv", number=5)
    return train("Species ~ .", iris, method="rf", trControl=control, n_jobs=THREADS)


def _small_bag_seconds(program, oob):
    x, y, _ = friedman(ROWS)

    def fit(n_trees):
        if program == "ours":
            own = {"sample_fraction": BAG / ROWS, "oob_error": oob, "num_threads": THREADS}
            return ranger(x=x, y=y, num_trees=n_trees, verbose=False, **own)
        own = {"max_samples": BAG, "oob_score": oob, "n_jobs": THREADS}
        forest = import_module(f"{program}.ensemble").RandomForestRegressor
        return forest(n_trees, max_features=4, min_samples_split=6, **own).fit(x, y)

    fit(2)
    return measure(partial(fit, TREES), runs=2, enough=2).seconds


def _small_bags(oob):
    names = {"sklearn": "scikit-learn", "sklearnex": "oneDAL"}
    seconds, best = min((apart(_small_bag_seconds, program, oob), program) for program in names)
    return apart(_small_bag_seconds, "ours", oob), names[best], seconds


CASES = {
    "iris after set_seed": partial(_seeded, _forest(), "randomForest(Species ~ ., iris)"),
    "iris after set_seed, with importance": partial(
        _seeded, _forest(importance=True), "randomForest(Species ~ ., iris, importance = TRUE)"
    ),
    "caret's train on iris after set_seed": partial(
        _seeded,
        _train,
        "caret::train(Species ~ ., iris, 'rf', trControl = caret::trainControl('cv', 5))",
        repeats=1,
    ),
    "bags of 3,000 from 300,000 rows": partial(_small_bags, False),
    "bags of 3,000 from 300,000 rows, with the out-of-bag error": partial(_small_bags, True),
}
