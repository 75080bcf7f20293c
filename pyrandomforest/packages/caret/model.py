"""What `train` returns, and its printout."""

import copy
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments, unported_arguments
from pyrandomforest._util.arrays import Longs
from pyrandomforest._util.fields import RList
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Label, Schema, TrainingSet, Variable
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.engine.forest import Forest
from pyrandomforest.explain.summary import summary
from pyrandomforest.model.base import model_of, register_model, warn_of_unpredicted_rows
from pyrandomforest.model.dummies import Dummies
from pyrandomforest.model.ensemble import Ensemble
from pyrandomforest.model.outcome import Outcome
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.model.steps import Recode, Step
from pyrandomforest.model.wrapped import WrappedModel
from pyrandomforest.packages.caret.control import Control
from pyrandomforest.packages.caret.grid import formatted, r_name
from pyrandomforest.packages.caret.methods import METHODS, outcome_for, predicts_only_classes
from pyrandomforest.packages.caret.preprocessing import PreProcess
from pyrandomforest.packages.caret.search import kept_columns
from pyrandomforest.packages.caret.storage import read_train, write_train
from pyrandomforest.rbase.printing import LINE_WIDTH, format_table
from pyrandomforest.storage.state import State, Stored

_SIZES_SHOWN = 6
_RULES = {"oneSE": " the one SE rule", "tolerance": " a tolerance rule"}


def _wrapped(text: str) -> str:
    """Break long text as caret does: before the last space but one that a line has room for."""
    pieces = []
    while len(text) > LINE_WIDTH:
        spaces = [found.start() for found in re.finditer(r"\s", text[:LINE_WIDTH])]
        if len(spaces) < 2 or not spaces[-2]:
            break
        pieces.append(text[: spaces[-2]])
        text = text[spaces[-2] :]
    return "\n".join([*pieces, text])


def _size_lines(fit: "Train") -> list[str]:
    rows, columns, classes = fit._n_rows, len(fit._schema.inputs), fit._schema.classes
    width = len(str(max(rows, columns)))
    plural = "s" * (columns > 1 and len(str(columns)) == width)  # R's own rule.
    lines = [f"{rows:>{width}} samples", f"{columns:>{width}} predictor{plural}"]
    quoted = ", ".join(f"'{label}'" for label in classes)
    return lines + [f"{len(classes):>{width}} classes: {quoted} "] * bool(classes)


def _preparation_lines(fit: "Train") -> list[str]:
    lines, control = ["No pre-processing"], fit.control
    if fit.preProcess is not None:
        steps = ", ".join(f"{name} ({count})" for name, count in fit.preProcess._counts() if count)
        lines = [_wrapped(f"Pre-processing: {steps or ' (None)'}") + " "]
    if control.resamples:
        sizes = list(map(str, fit._sizes))
        shown = ", ".join(sizes[:_SIZES_SHOWN] + ["..."] * (len(sizes) >= _SIZES_SHOWN))
        lines += [f"Resampling: {control.description} ", f"Summary of sample sizes: {shown} "]
    elif control.method == "none":
        lines.append("Resampling: None ")
    if control.sampling:
        when = " prior to pre-processing" * (fit.preProcess is not None)
        lines.append(f"Addtional sampling using {control.sampling}-sampling{when}\n")  # R's typo.
    return lines


def _table(results: pd.DataFrame) -> str:
    """Lay out the results as caret does: aligned on the left, and two spaces apart."""
    columns = [formatted([name, *formatted(values.tolist())]) for name, values in results.items()]
    cells = [[f" {cell}" for cell in column[1:]] for column in columns]
    return format_table([""] * len(results), (f" {column[0]}" for column in columns), cells)


def _result_lines(fit: "Train") -> list[str]:
    results, parameters = fit.results, list(METHODS[fit.method].parameters)
    if results.empty:
        return []
    best = {name: formatted(fit.bestTune[name].tolist())[0] for name in parameters}
    varied = [name for name in results if name in parameters and results[name].nunique() > 1]
    held = "\n".join(
        f"Tuning parameter '{r_name(name)}' was held constant at a value of {best[name]}"
        for name in parameters
        if name not in varied
    )
    if not varied:
        return ["Resampling results:", "", _table(results[fit.perfNames]), "", _wrapped(held)]
    order = results[varied].apply(lambda v: pd.factorize(v, sort=v.dtype.kind in "if")[0])
    shown = results.loc[order.sort_values(varied).index, varied + fit.perfNames]
    end = f"the {'largest' if fit.maximize else 'smallest'} value"
    *others, last = (f"{r_name(name)} = {value}" for name, value in best.items())
    final = f"values used for the model were {', '.join(others)} and" if others else ""
    return [
        "Resampling results across tuning parameters:",
        "",
        _table(shown.rename(columns={name: r_name(name) for name in varied})),
        "",
        *([_wrapped(held)] if held else []),
        f"{fit.metric} was used to select the optimal model using "
        f"{_RULES.get(fit.control.selectionFunction, end)}.",
        _wrapped(f"The final {final or 'value used for the model was'} {last}."),
    ]


def _later_trees(fit: "Train") -> list[str]:
    """Say what the results describe, if `grow` or `combine` has added to the final model."""
    forest = model_of(fit.finalModel).forest
    if fit.results.empty or forest is None or len(forest.runs) == 1:
        return []
    first = forest.runs[0]
    return [
        f"These results are those of the first fit, with {first.stop - first.first} trees.",
        f"The final model has since been grown or combined to {forest.n_trees}.",
    ]


def column_schema(schema: Schema, dummies: Dummies | None) -> Schema:
    """Return the variables once a formula's factors have become numeric columns."""
    if dummies is None or schema.response is None:
        return schema
    response = replace(schema.response, expression=None, term_inputs=())
    missing = schema.missing if schema.learns_missing else None
    return Schema(tuple(map(Variable, dummies.names)), response, None, missing, schema.incomplete)


@dataclass(frozen=True, repr=False, eq=False)
class Train(RList, Stored):
    """A tuned model, as `train` returns it, with R's fields as attributes.

    >>> from pyrandomforest import caret, load_dataset
    >>> oob = caret.trainControl("oob")
    >>> fit = caret.train("Species ~ .", load_dataset("iris"), ntree=50, trControl=oob)
    >>> fit.metric, fit.results.mtry.tolist()
    ('Accuracy', [2, 3, 4])
    """

    call: str
    """The text of the call."""
    metric: str
    """The figure by which the best candidate was chosen."""
    maximize: bool
    """Whether more of that figure is better."""
    control: Control
    """The settings from `trainControl`."""
    results: pd.DataFrame
    """For each candidate, simplest first, each metric's mean and SD over the resamples."""
    bestTune: pd.DataFrame
    """The tuning parameters of the best candidate, as a table of one row."""
    resample: pd.DataFrame | None
    """Each resample's figures."""
    pred: pd.DataFrame | None
    """The held-out predictions, if saved. `rowIndex` is a position among the training rows."""
    finalModel: Any
    """The method's own fit. It reads the columns as they are after preprocessing."""
    _schema: Schema
    _dummies: Dummies | None
    _held_out: Longs | None
    _rows: TrainingSet | None
    """The training rows, which are never stored."""
    perfNames: list[str]
    """The metrics that were measured."""
    _n_rows: int
    _sizes: list[int]
    """The number of training rows in each resample."""
    method: str
    """The kind of model: "rf", "gbm", "ranger" or "rpart"."""
    preProcess: PreProcess | None
    """The preprocessing that was learned from the training rows, if any."""

    _kind = "train"

    @property
    def modelType(self) -> str:
        """Either "Classification" or "Regression"."""
        return self._schema.task.capitalize()

    @property
    def levels(self) -> list[Label] | None:
        """The labels of the classes, or None in regression."""
        return list(self._schema.classes) or None

    @property
    def coefnames(self) -> list[str] | None:
        """The columns that a formula was expanded to."""
        return None if self._dummies is None else list(self._dummies.names)

    @cached_property
    def _steps(self) -> tuple[Step, ...]:
        """What turns the predictors into the columns that the final model reads."""
        given = kept_columns(column_schema(self._schema, self._dummies), self.preProcess)
        changes = () if self.preProcess is None else self.preProcess._changes()
        steps = self._dummies, *changes, Recode(given, model_of(self.finalModel).schema)
        return tuple(step for step in steps if step is not None)

    @unported_arguments(na_action="A row with a missing predictor gets a missing prediction.")
    @named_arguments
    @on_any_data
    def predict(self, newdata: Any = None, type: str = "raw", *, n_jobs: int | None = None) -> Any:
        """Predict `newdata` or, without it, the training rows. Preprocessing is done here.

        `type` is "raw" for a Series of values or classes, or "prob" for a DataFrame. As in R,
        every tree scores the training rows, unless method="rf" was tuned by "oob": then they get
        their out-of-bag predictions.

        >>> from pyrandomforest import load_dataset, train, trainControl
        >>> iris = load_dataset("iris")
        >>> fit = train("Species ~ .", iris, ntree=50, trControl=trainControl("oob"))
        >>> fit.predict(iris.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        wants_prob, model = choice("type", type, ("raw", "prob")) == "prob", TrainModel(self)
        if wants_prob and not self.levels:
            raise ValueError(f'type="prob" is for classes, not for a regression. {HOW_TO_CLASSIFY}')
        if newdata is not None:
            x, index = model.encode(newdata)
        elif (self.method, self.control.method, self.control.sampling) == ("rf", "oob", None):
            return self.finalModel.predict(
                None, "prob" if wants_prob else "response", n_jobs=n_jobs
            )
        elif self._rows is not None:
            x, index = model.transform(self._rows.x), self._rows.index
        else:
            raise ValueError("A saved or pickled fit lacks the training rows. Pass newdata.")
        if wants_prob and predicts_only_classes(self.finalModel):
            raise ValueError(
                'With method="ranger", probabilities need classProbs=True in trainControl.'
            )
        method, threads = METHODS[self.method], thread_count(n_jobs)
        outcome, totals = model.outcome, model.totals(x, threads)
        # On R's stream, settling ties draws, and R does it whatever the type.
        values = method.break_ties(model, x, totals, outcome.predicted(totals), threads)
        predicted = outcome.as_series(values, index, "predicted")
        if predicted.hasnans:
            warn_of_unpredicted_rows(model.columns, x, index, "newdata")
        return outcome.as_table(outcome.probabilities(totals), index) if wants_prob else predicted

    def __repr__(self) -> str:
        lines = [f"{METHODS[self.method].label} ", "", *_size_lines(self), ""]
        lines += _preparation_lines(self) + _result_lines(self)
        return "\n".join(lines + _later_trees(self))

    def _without_rows(self) -> Self:
        control = replace(self.control, index=None, indexOut=None)
        if control.method in ("boot", "LGOCV"):  # Their description counts the resamples.
            control = replace(control, number=len(self._sizes))
        final = self.finalModel._without_rows()
        return replace(self, finalModel=final, control=control, pred=None, _rows=None)

    def _write(self, state: State) -> None:
        write_train(self, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(**read_train(state))

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if "method" not in stored:  # A pickle of 0.1.0 has fewer fields.
            metrics = [name for name in stored["results"].columns[1:] if not name.endswith("SD")]
            sizes = list(map(len, (stored["control"].index or {}).values()))
            stored |= {"method": "rf", "preProcess": None, "perfNames": metrics}
            stored |= {"_n_rows": len(stored["finalModel"].y), "_sizes": sizes}
        vars(self).update(stored)

    # As with a forest, a pickle leaves the training predictors out and a copy keeps them.
    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return self.__class__(**copy.deepcopy(own, memo))


class TrainModel(WrappedModel):
    """The final model of a `train` fit, behind the fit's own steps."""

    def __init__(self, fit: Train) -> None:
        super().__init__(fit, fit._schema, fit._steps, fit.finalModel)
        self.has_preprocessing = fit.preProcess is not None
        self.splits_between_levels = fit._dummies is None and self.final.splits_between_levels

    def first_trees(self, n_trees: Any) -> Ensemble:
        return replace(self.final.first_trees(n_trees), outcome=self.outcome)

    @property
    def outcome(self) -> Outcome:
        return outcome_for(self.response, self.final)

    def with_forest(self, forest: Forest) -> Train:
        return replace(self.fit, finalModel=self.final.with_forest(forest))


register_model(Train, TrainModel)


@summary.register
def _summarise_train(object: Train, *args: Any, **kwargs: Any) -> Any:
    return summary(object.finalModel, *args, **kwargs)
