"""`rand_forest` and `decision_tree`: parsnip's settings, and their translation for an engine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import (
    choice,
    flag,
    named_arguments,
    not_ported,
    unknown_argument,
    whole_number,
)
from pyrandomforest._util.messages import listing, warn
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import TrainingSet, as_label, by_label
from pyrandomforest.packages.caret.methods import METHODS, FitRequest
from pyrandomforest.packages.rpart.settings import MAX_DEPTH, rpart_control
from pyrandomforest.packages.tidymodels.parameters import Parameters, marked
from pyrandomforest.rbase.random import stream

ALL_COLUMNS = ".cols()"
MODES = ("classification", "regression", "unknown")
ENGINES = {
    "ranger": ("ranger", {"mtry": "mtry", "trees": "num_trees", "min_n": "min_node_size"}),
    "randomForest": ("rf", {"mtry": "mtry", "trees": "ntree", "min_n": "nodesize"}),
    "rpart": ("rpart", {"cost_complexity": "cp", "tree_depth": "maxdepth", "min_n": "minsplit"}),
}
"""Each engine's method in caret, and its names for the main arguments."""
_TITLES = {"ranger": "Random Forest", "randomForest": "Random Forest", "rpart": "Decision Tree"}
"""The model that each engine fits."""
_BY_CLASS = ("class_weights", "sample_fraction", "classwt", "cutoff", "sampsize")
_ABOUT_DATA = ("x", "y", "formula", "data", "subset", "weights", "strata", "na_action")


def cols() -> str:
    """Stand for the number of predictors after the recipe, as R's `.cols()` does.

    >>> rand_forest(mtry=cols()).args
    {'mtry': '.cols()'}
    """
    return ALL_COLUMNS


def draw_seed() -> int:
    """Draw the seed that parsnip gives to ranger."""
    with stream() as source:
        return 1 + int(source.sample(10**5, 1)[0])


@dataclass(frozen=True, eq=False, repr=False)
class ModelSpec:
    """A model before it is fitted. Each method returns a new one.

    It also has `fit(formula, data)`, whose result works as a fitted `Workflow` does, and
    `tune_grid`, `fit_resamples` and `last_fit` as methods.
    """

    mode: str
    engine: str
    args: Mapping[str, Any] = field(default_factory=dict)
    """The main arguments that were given."""
    eng_args: Mapping[str, Any] = field(default_factory=dict)
    """Those for the engine."""

    def set_mode(self, mode: str) -> Self:
        """Say whether the model is for "classification" or "regression"."""
        return replace(self, mode=choice("mode", mode, MODES))

    def set_engine(self, engine: str, **eng_args: Any) -> Self:
        """Choose "ranger" or "randomForest", or for a tree "rpart", with arguments for it."""
        known = [name for name in ENGINES if _TITLES[name] == _TITLES[self.engine]]
        if engine not in known:
            raise not_ported(f"The engine {engine!r}", f"For this model, use {listing(known)}.")
        return replace(self, engine=engine, eng_args={}).set_args(**eng_args)

    def set_args(self, **args: Any) -> Self:
        """Change some of the model's arguments, or its engine's."""
        method, main = ENGINES[self.engine]
        known = [*main, *METHODS[method].settings, *["probability"] * (method == "ranger")]
        for name in args:
            if own := next((k for k, theirs in main.items() if name == theirs != k), None):
                raise TypeError(f"Give {name} to the model itself, as {own}.")
            if name in (*_ABOUT_DATA, "case_weights", "inbag"):
                raise not_ported(f"The engine's argument {name!r}", f"Call {self.engine}() itself.")
            if name not in known:
                raise unknown_argument("set_engine", name, known)
        given = {**self.args, **self.eng_args, **args}
        own_args = {name: given[name] for name in main if given.get(name) is not None}
        return replace(self, args=own_args, eng_args={k: given[k] for k in given if k not in main})

    def extract_parameter_set_dials(self) -> Parameters:
        """Return the parameters that are marked with `tune()`."""
        return Parameters(each for _, each in marked({**self.args, **self.eng_args}))

    def _at_most(self, name: str, limit: int, what: str) -> int:
        value = limit if str(self.args[name]) == ALL_COLUMNS else self.args[name]
        if (count := whole_number(name, value)) > limit:
            warn(f"{name} is {count:,}, but there are {limit:,} {what}, so that is used.")
        return min(count, limit)

    def _fit(
        self, training: TrainingSet, rows: Any, seed: int | None, n_jobs: int, final: bool
    ) -> Any:
        """Fit the engine to some rows, or all. With no seed, draw from R's stream."""
        (method, names), classes = ENGINES[self.engine], training.schema.classes
        if tuned := [each.id for each in self.extract_parameter_set_dials()]:
            raise ValueError(f"{listing(tuned)} is still tune(). Use finalize_workflow.")
        if self.mode != ("classification" if classes else "regression"):
            kind, mode = ("classes", "classification") if classes else ("numbers", "regression")
            remedy = "" if classes else ". For classes, even True and False, use factor(column)"
            raise ValueError(f'The outcome holds {kind}. Call set_mode("{mode}"){remedy}.')
        limits = {"mtry": (len(training.x), "predictors"), "trees": (2**31, "trees at most")}
        limits["tree_depth"] = MAX_DEPTH, "levels at most"
        limits["min_n"] = len(training if rows is None else rows), "rows"
        defaults: dict[str, dict[str, Any]] = {  # Where parsnip's are not those of caret's method.
            "ranger": {"verbose": False, "mtry": math.isqrt(len(training.x))},
            "rpart": {"xval": rpart_control().xval},
        }
        settings = defaults.get(method, {})
        for name, value in self.args.items():
            settings[names[name]] = self._at_most(name, *limits[name]) if name in limits else value
        settings |= self.eng_args
        declared: Any = training.schema.response and training.schema.response.categories
        for name in _BY_CLASS if declared is not None and len(declared) > len(classes) else ():
            if is_list_like(settings.get(name)) and len(settings[name]) == len(declared):
                labels = list(map(as_label, declared))  # These rows lack a class.
                weights = by_label(name, settings[name], labels, "classes")
                settings[name] = weights[[label in classes for label in labels]]
        if asked := settings.pop("num_threads", None) or settings.pop("n_jobs", None):
            n_jobs = min(n_jobs, thread_count(asked))
        if settings.get("random_state") is not None:
            seed = settings.pop("random_state")
        if method == "ranger" and seed is None and settings.get("seed") is None:
            settings["seed"] = draw_seed()
        shares = flag("probability", settings.pop("probability", True))
        request = FitRequest(training, rows, settings, seed, n_jobs, shares, final, not final)
        return METHODS[method].fit(request)

    def __repr__(self) -> str:
        lines = [f"{_TITLES[self.engine]} Model Specification ({self.mode})"]
        for title, args in ("Main", self.args), ("Engine-Specific", self.eng_args):
            if args:
                lines += ["", f"{title} Arguments:", *(f"  {k} = {v}" for k, v in args.items())]
        return "\n".join([*lines, "", f"Computational engine: {self.engine}"])


@named_arguments
def rand_forest(
    mode: str = "unknown",
    engine: str = "ranger",
    mtry: Any = None,
    trees: Any = None,
    min_n: Any = None,
) -> ModelSpec:
    """Describe a random forest. An argument that is left out takes the engine's default.

    Args:
        mode: "classification" or "regression".
        engine: "ranger" or "randomForest".
        mtry: How many predictors are tried at each split. `cols()` is all of them.
        trees: The number of trees.
        min_n: The engine's `min_node_size` or `nodesize`.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> model = rand_forest(trees=50).set_mode("classification").fit("Species ~ .", iris)
    >>> model.predict(iris.head(1))
      .pred_class
    0      setosa
    """
    spec = ModelSpec("unknown", "ranger").set_mode(mode).set_engine(engine)
    return spec.set_args(mtry=mtry, trees=trees, min_n=min_n)


@named_arguments
def decision_tree(
    mode: str = "unknown",
    engine: str = "rpart",
    cost_complexity: Any = None,
    tree_depth: Any = None,
    min_n: Any = None,
) -> ModelSpec:
    """Describe a single tree. An argument that is left out takes `rpart`'s default.

    Args:
        mode: "classification" or "regression".
        engine: Only "rpart" is ported.
        cost_complexity, tree_depth, min_n: `cp`, `maxdepth` and `minsplit` of `rpart_control`.

    >>> decision_tree("regression", tree_depth=3).args
    {'tree_depth': 3}
    """
    spec = ModelSpec("unknown", "rpart").set_mode(mode).set_engine(engine)
    return spec.set_args(cost_complexity=cost_complexity, tree_depth=tree_depth, min_n=min_n)
