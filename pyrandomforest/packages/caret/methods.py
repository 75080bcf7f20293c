"""The models that `train` can tune. To add one, write its `Method` and list it in `METHODS`."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_list_like

from pyrandomforest._util.arguments import not_ported, number, scalar, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import call_text
from pyrandomforest.data import Schema, TrainingSet, Variable, by_label
from pyrandomforest.engine.accumulators.errors import clear_out_of_bag
from pyrandomforest.engine.refits import Refits
from pyrandomforest.engine.settings import DEFAULTS, has_r_digits, read_mtry
from pyrandomforest.metrics.scores import agreement
from pyrandomforest.model.base import Model, forest_of, model_of
from pyrandomforest.model.outcome import Binary, Outcome
from pyrandomforest.packages.caret.summaries import postResample
from pyrandomforest.packages.gbm.call import DEFAULTS as GBM_DEFAULTS, fit_encoded
from pyrandomforest.packages.gbm.model import Gbm
from pyrandomforest.packages.randomforest.model import RandomForest
from pyrandomforest.packages.ranger.call import DEFAULTS as RANGER_DEFAULTS, fit_ranger
from pyrandomforest.packages.ranger.digits import with_ties_drawn
from pyrandomforest.packages.ranger.model import Ranger
from pyrandomforest.packages.ranger.settings import read_seeding, read_splitrule
from pyrandomforest.packages.rpart.call import CONTROLS, fit_rpart
from pyrandomforest.packages.rpart.model import Rpart, prune
from pyrandomforest.packages.rpart.settings import read_control, rpart_control
from pyrandomforest.rbase.random import Stream, draws_ties
from pyrandomforest.storage.state import State

Candidate = dict[str, Any]
"""One row of the grid: a value for each tuning parameter."""


class FitRequest(NamedTuple):
    """All that a method needs for one fit."""

    training: TrainingSet
    rows: Longs | None
    """The rows to fit, perhaps with repeats. None is all of them."""
    settings: dict[str, Any]
    """The user's arguments for the model, with the candidate's."""
    seed: int | None
    """None to draw from R's stream."""
    n_jobs: int
    probabilities: bool
    is_final: bool = False
    is_resample: bool = False
    """Whether held-out rows will judge the fit, which then needs no out-of-bag error."""
    copies_of_predictors: tuple[str, ...] = ()
    """Which of "weights", "strata" and "clusters" repeat a predictor, and so may not be stored."""

    @property
    def has_copies(self) -> bool:
        """Whether some row comes more than once, and so can be in a bag and out of it."""
        return self.rows is not None and len(np.unique(self.rows)) < len(self.rows)

    @property
    def part(self) -> TrainingSet:
        return self.training if self.rows is None else self.training.take(self.rows)


@dataclass(frozen=True)
class Method:
    """What `train` needs to know of a kind of model, beyond what its `Model` offers."""

    label: str
    model_class: Any
    parameters: Mapping[str, str]
    """Each tuning parameter's title in plots."""
    settings: Collection[str]
    """The other arguments that `train` passes on."""
    grid: Callable[[TrainingSet, int], list[Candidate]]
    """The default candidates, for a `tuneLength`."""
    random_grid: Callable[[TrainingSet, int, Stream], list[Candidate]]
    fit: Callable[[FitRequest], Any]
    break_ties: Callable[[Model, Floats, np.ndarray, np.ndarray, int], np.ndarray] = (
        lambda model, x, totals, predicted, n_jobs: predicted
    )
    """Makes the draws of R's `predict` that need the rows, and returns the predictions."""
    out_of_bag: Callable[[Any], list[float]] | None = None
    """RMSE and Rsquared, or Accuracy and Kappa."""
    check: Callable[[Schema, list[Candidate]], None] = lambda schema, grid: None
    """Refuses, or warns of, what is wrong before anything is fitted."""
    staged: tuple[str, ...] = ()
    """The parameters in the order of the fits, if one fit also predicts for lesser values of the
    last of them."""
    smaller_is_more_complex: bool = False
    """Whether it is the least value of that parameter that gives the largest model."""
    totals: Callable[[Any, Candidate, Floats, int], np.ndarray] = lambda fit, stage, x, n_jobs: (
        model_of(fit).totals(x, n_jobs)
    )
    """Sums the leaves for some rows. A staged fit is first cut back to the candidate."""
    grid_draws: Callable[[TrainingSet, Stream], object] = lambda rows, source: None
    """Makes the draws that R spends on finding a grid."""
    sorted_by: tuple[str, ...] = ()
    """The parameters that put the simplest candidate first, where the grid's order does not."""
    is_serial: Callable[[TrainingSet, bool], bool] = lambda rows, follows_r: False
    """Whether a fit uses only one thread."""
    keeps_missing: bool = False
    r_needs_every_class: bool = True
    """Whether R passes over a resample that lacks a class, as a fit on R's stream then must."""
    unported: Collection[str] = ()
    """Further arguments that R passes on, and that its model uses."""
    r_ignores_others: bool = True
    """Whether R's model drops an argument that it does not know."""


_GEOMETRIC_FROM = 500
_MTRY_TITLE = "Randomly selected predictors (mtry)"


class ForestWithoutSampling(RandomForest):
    """A forest whose strata or weights repeat a predictor that it does not know as a column.

    It is stored without its way of drawing bags, and so cannot grow once it is loaded.
    """

    def _write(self, state: State) -> None:
        super()._write(state)
        for part in (state.header, state.arrays):
            for name in ("weights", "strata", "clusters", "sampsize"):
                part.pop(f"recipe.{name}", None)


def mtry_steps(schema: Schema, length: int) -> list[int]:
    """Return caret's values of `mtry`, from 2 to all the columns."""
    width = len(schema.predictors)
    if length == 1 or width == 1:
        return [read_mtry(None, schema)]
    if width <= length:
        return list(range(2, width + 1))
    if width < _GEOMETRIC_FROM:
        steps = np.linspace(2, width, length).tolist()
    else:
        steps = [math.pow(2, power) for power in np.linspace(1, math.log2(width), length)]
    return list(dict.fromkeys(map(math.floor, steps)))


def _rf_random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    return [{"mtry": 1 + int(k)} for k in source.sample(len(rows.x), length, replace=True)]


def _rf_check(schema: Schema, grid: list[Candidate]) -> None:
    for candidate in grid:
        read_mtry(candidate["mtry"], schema)  # It warns of one that is out of range.


def _rf_fit(request: FitRequest) -> RandomForest:
    own: dict[str, Any] = {"random_state": request.seed, "n_jobs": request.n_jobs}
    rows = request.training
    # caret fits without the weights. If they are all equal, that is right, and gives R's digits.
    if request.seed is None and rows.weights is not None and not np.ptp(rows.weights):
        rows = replace(rows, weights=None)
    if not request.is_final:
        own |= {"proximity": False, "oob_prox": False, "keep_inbag": False}
        # On R's stream the shuffles draw, and so change later trees.
        if request.seed is not None or not has_r_digits(rows):
            own |= {"importance": False, "localImp": False}
    forest = Refits(rows, request.settings).fit(request.rows, **own)
    if not request.is_final:
        return RandomForest(forest)
    forest.call = call_text("randomForest", {"x": rows.x.T, "y": rows.y, **request.settings})
    if request.has_copies:
        clear_out_of_bag(forest)
    hidden = set(request.copies_of_predictors).difference(forest.rows.repeated_columns())
    if any(getattr(forest.rows, name) is not None for name in hidden):
        return ForestWithoutSampling(forest)
    return RandomForest(forest)


def _rf_out_of_bag(forest: RandomForest) -> list[float]:
    if forest.confusion is not None and forest.err_rate is not None:
        kappa = agreement(forest.confusion.iloc[:, :-1].to_numpy())[1]
        return [1 - forest.err_rate.iloc[-1, 0], kappa]
    assert forest.mse is not None
    assert forest.rsq is not None
    return [math.sqrt(forest.mse[-1]), forest.rsq[-1]]


RF = Method(
    label="Random Forest",
    model_class=RandomForest,
    parameters={"mtry": _MTRY_TITLE},
    settings=[name for name in DEFAULTS if name not in ("xtest", "ytest")],
    grid=lambda rows, length: [{"mtry": mtry} for mtry in mtry_steps(rows.schema, length)],
    random_grid=_rf_random_grid,
    check=_rf_check,
    fit=_rf_fit,
    out_of_bag=_rf_out_of_bag,
    is_serial=lambda rows, follows_r: follows_r and has_r_digits(rows),
)

_GBM_PARAMETERS = {
    "n_trees": "Boosting iterations (n_trees)",
    "interaction_depth": "Splits in a tree (interaction_depth)",
    "shrinkage": "Shrinkage",
    "n_minobsinnode": "Fewest rows in a leaf (n_minobsinnode)",
}


def _gbm_grid(rows: TrainingSet, length: int) -> list[Candidate]:
    steps = range(1, length + 1)
    values = [(50 * trees, depth, 0.1, 10) for trees in steps for depth in steps]
    return [dict(zip(_GBM_PARAMETERS, each, strict=True)) for each in values]


def _gbm_random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    columns = (
        (1 + 4999 * source.runif(length)).astype(int).tolist(),
        (1 + source.sample(10, length, replace=True)).tolist(),
        (0.001 + (0.6 - 0.001) * source.runif(length)).tolist(),
        (5 + source.sample(21, length, replace=True)).tolist(),
    )
    return [dict(zip(_GBM_PARAMETERS, each, strict=True)) for each in zip(*columns, strict=True)]


def _gbm_check(schema: Schema, grid: list[Candidate]) -> None:
    if len(schema.classes) > 2:
        raise not_ported('method="gbm" for more than two classes', 'Use "rf" or "ranger".')
    for candidate in grid:
        for name, value in candidate.items():
            (number if name == "shrinkage" else whole_number)(f"Each {name} of tuneGrid", value)


def _gbm_fit(request: FitRequest) -> Gbm:
    rows = request.part
    schema, usual = rows.schema, "bernoulli" if rows.schema.classes else "gaussian"
    if schema.response is not None and schema.classes:
        response = Variable(f"{schema.response.name} == {schema.classes[0]!r}")
        rows = replace(rows, schema=replace(schema, response=response), y=1 - rows.targets)
    settings = {"distribution": usual, **request.settings}
    share = number("bag_fraction", settings.get("bag_fraction", GBM_DEFAULTS["bag_fraction"]), 0, 1)
    if len(rows) * share <= 2 * settings["n_minobsinnode"] + 1:
        raise ValueError(
            f"A bag of {len(rows):,} rows times bag_fraction is too small for n_minobsinnode="
            f"{settings['n_minobsinnode']}. Lower that in tuneGrid, or raise bag_fraction."
        )
    model = fit_encoded(rows, settings | {"random_state": request.seed})
    if request.has_copies:  # A row outside a bag may have a copy inside it.
        model._fitted.result.oobag_improve[:] = np.nan
    model.call = call_text("gbm", {"x": rows.x.T, "y": rows.y, **settings})
    return model


def outcome_for(response: Variable, model: Model) -> Outcome:
    """Return what `train` makes of the totals of a model that it fitted to this response.

    That is the model's own outcome, except that a gbm is fitted to whether a row is of the first
    class, as in caret.
    """
    own = model.outcome
    if response.levels and not model.schema.classes:
        return Binary(response, modelled=0, logit=bool(own.classes), predicts="class")
    if own.classes and not response.levels:
        return Binary(response, predicts="probability")
    return replace(own, response=response)


GBM = Method(
    label="Stochastic Gradient Boosting",
    model_class=Gbm,
    parameters=_GBM_PARAMETERS,
    settings=("distribution", "bag_fraction", "keep_data", "verbose"),
    grid=_gbm_grid,
    random_grid=_gbm_random_grid,
    check=_gbm_check,
    fit=_gbm_fit,
    staged=("shrinkage", "interaction_depth", "n_minobsinnode", "n_trees"),
    totals=lambda fit, stage, x, n_jobs: model_of(fit).totals(x, n_jobs, stage["n_trees"]),
    sorted_by=("n_trees", "interaction_depth", "shrinkage"),
    is_serial=lambda rows, follows_r: True,
    keeps_missing=True,
    unported=(
        *("var_monotone", "offset", "misc", "w", "nTrain", "train_fraction", "var_names"),
        *("response_name", "group"),
    ),
    r_ignores_others=False,
)

_SET_BY_TRAIN = ("write_forest", "probability", "case_weights")
_UNPORTED = ("inbag", "classification", "dependent_variable_name")
_MAX_RANDOM_NODE_SIZE = 20


def _rules(schema: Schema) -> list[str]:
    return ["gini" if schema.classes else "variance", "extratrees"]


def _ranger_grid(rows: TrainingSet, length: int) -> list[Candidate]:
    return [
        {"mtry": mtry, "min_node_size": 1 if rows.schema.classes else 5, "splitrule": rule}
        for rule in _rules(rows.schema)[:length]
        for mtry in mtry_steps(rows.schema, length)
    ]


def _ranger_random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    # caret's third rule for a regression is "maxstat", which is not ported.
    rules = _rules(rows.schema) + ["variance"] * (not rows.schema.classes)
    counts = min(_MAX_RANDOM_NODE_SIZE, len(rows)), len(rows.x), len(rules)
    draws = [source.sample(count, length, replace=True).tolist() for count in counts]
    return [
        {"min_node_size": 1 + size, "mtry": 1 + mtry, "splitrule": rules[rule]}
        for size, mtry, rule in zip(*draws, strict=True)
    ]


def _ranger_check(schema: Schema, grid: list[Candidate]) -> None:
    for candidate in grid:
        read_splitrule(candidate["splitrule"], schema.task)
        for name in ("mtry", "min_node_size"):
            whole_number(f"Each {name} of tuneGrid", candidate[name])


def _ranger_fit(request: FitRequest) -> Ranger:
    rows = request.part
    settings = request.settings | {"mtry": min(request.settings["mtry"], len(rows.x))}
    settings["probability"] = request.probabilities and bool(rows.schema.classes)
    if request.is_final and request.has_copies:
        settings["oob_error"] = False
    classes = request.training.schema.classes
    for name in ("class_weights", "sample_fraction"):  # These rows may lack a class.
        if len(rows.schema.classes) < len(classes) and is_list_like(scalar(settings.get(name))):
            kept = [label in rows.schema.classes for label in classes]
            settings[name] = by_label(name, settings[name], classes, "classes")[kept]
    own = {"num_threads": request.n_jobs}
    if request.seed is not None and settings.get("seed") is None:
        own["random_state"] = request.seed
    spared = {} if request.is_final else {"importance": "none", "local_importance": False}
    if request.is_resample:
        spared["oob_error"] = False
    model = fit_ranger(rows, settings | own | spared)
    model.call = call_text("ranger", {"x": rows.x.T, "y": rows.y, **settings})
    hidden = [name for name in request.copies_of_predictors if name not in rows.repeated_columns()]
    if "weights" in hidden:
        model._fitted.training = replace(model._fitted.rows, weights=None)
    if "clusters" in hidden:  # They may not be stored, and so no more bags can be drawn.
        model._fitted.training = replace(model._fitted.rows, clusters=None)
        model._fitted.params = model._fitted.params._replace(sampsize=np.empty(0, np.int64))
    return model


def predicts_only_classes(fit: Any) -> bool:
    """Say whether a classifier has no probabilities, as ranger's has none unless it is asked."""
    return isinstance(fit, Ranger) and fit.treetype == "Classification"


def _ranger_break_ties(
    model: Model, x: Floats, totals: np.ndarray, predicted: Any, n_jobs: int
) -> Any:
    if not draws_ties():
        return predicted
    return with_ties_drawn(forest_of(model), x, totals, predicted, read_seeding(None, n_jobs))


def _ranger_out_of_bag(fit: Ranger) -> list[float]:
    if (predicted := fit.predictions) is None:
        raise ValueError('Tuning by "oob" needs oob_error=True.')
    model, index = model_of(fit), predicted.index
    if predicted.ndim == 2:
        outcome = model.outcome
        predicted = outcome.as_series(outcome.predicted(predicted.to_numpy()), index, "pred")
    observed = model.schema.decode_response(forest_of(model).rows.targets, index)
    return postResample(predicted, observed).tolist()[:2]


RANGER = Method(
    label="Random Forest",
    model_class=Ranger,
    parameters={
        "mtry": _MTRY_TITLE,
        "splitrule": "Splitting rule",
        "min_node_size": "Largest node left unsplit (min_node_size)",
    },
    settings=[name for name in RANGER_DEFAULTS if name not in (*_SET_BY_TRAIN, *_UNPORTED)],
    grid=_ranger_grid,
    random_grid=_ranger_random_grid,
    check=_ranger_check,
    fit=_ranger_fit,
    out_of_bag=_ranger_out_of_bag,
    break_ties=_ranger_break_ties,
    keeps_missing=True,
    r_needs_every_class=False,
    unported=_UNPORTED,
)


def _complexities(rows: TrainingSet) -> list[float]:
    return fit_rpart(rows, {"cp": 0, "xval": 0}).cptable.CP.tolist()


def _rpart_grid(rows: TrainingSet, length: int) -> list[Candidate]:
    found = _complexities(rows)
    spread = np.linspace(found[-1], found[0], length).tolist()
    return [{"cp": cp} for cp in (spread if len(found) < length else found[:length])]


def _rpart_random_grid(rows: TrainingSet, length: int, source: Stream) -> list[Candidate]:
    found = _complexities(rows)
    return [{"cp": found[place]} for place in source.sample(len(found), length, replace=True)]


def _rpart_fit(request: FitRequest) -> Rpart:
    rows, settings = request.part, dict(request.settings)
    own = {name: settings.pop(name) for name in CONTROLS if name in settings}
    if "control" in settings:  # caret puts its own cp in the user's control, and drops the folds.
        if "minsplit" in own:
            own.setdefault("minbucket", rpart_control(own["minsplit"]).minbucket)
        own = asdict(read_control(settings["control"], {})) | {"xval": 0} | own
    how = {"parms": settings.get("parms"), "random_state": request.seed, "n_jobs": request.n_jobs}
    model = fit_rpart(rows, {"xval": 0} | own | how)
    model.call = call_text("rpart", {"x": rows.x.T, "y": rows.y, **own})
    return model


RPART = Method(
    label="CART",
    model_class=Rpart,
    parameters={"cp": "Complexity parameter (cp)"},
    settings=["control", "parms", *(name for name in CONTROLS if name != "cp")],
    grid=_rpart_grid,
    random_grid=_rpart_random_grid,
    grid_draws=lambda rows, source: source.sample(len(rows)),
    fit=_rpart_fit,
    staged=("cp",),
    smaller_is_more_complex=True,
    totals=lambda fit, stage, x, n_jobs: model_of(prune(fit, stage["cp"])).totals(x, n_jobs),
    is_serial=lambda rows, follows_r: True,
    keeps_missing=True,
    r_needs_every_class=False,
    r_ignores_others=False,
)

METHODS = {"rf": RF, "gbm": GBM, "ranger": RANGER, "rpart": RPART}
