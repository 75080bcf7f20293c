"""`workflow`: a recipe or a formula with a model, which fit and predict as one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import choice, named_arguments
from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing, quietly, suggestion
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data import Schema, TrainingSet, caller_scope, read_training
from pyrandomforest.data.columns.labels import MAX_LEVELS, repeated
from pyrandomforest.data.columns.text import TextFaults
from pyrandomforest.data.design import read_design
from pyrandomforest.engine.forest import Forest
from pyrandomforest.model.base import forest_of, model_of, register_model, warn_of_unpredicted_rows
from pyrandomforest.model.dummies import logical_names
from pyrandomforest.model.prediction import on_any_data
from pyrandomforest.model.steps import Recode, Step
from pyrandomforest.model.wrapped import WrappedModel
from pyrandomforest.packages.caret.methods import predicts_only_classes
from pyrandomforest.packages.ranger.digits import with_ties_drawn
from pyrandomforest.packages.ranger.settings import read_seeding
from pyrandomforest.packages.tidymodels.models import ModelSpec, draw_seed
from pyrandomforest.packages.tidymodels.parameters import Parameter, Parameters, marked
from pyrandomforest.packages.tidymodels.pipeline import Field, Pipeline, RecipeStep
from pyrandomforest.packages.tidymodels.recipes import Recipe, as_table, read_field
from pyrandomforest.packages.tidymodels.storage import read_workflow, write_workflow
from pyrandomforest.packages.tidymodels.tables import own_table
from pyrandomforest.rbase.random import draws_for, draws_ties, own_stream
from pyrandomforest.storage.state import State, Stored


class Prepared(NamedTuple):
    """A preprocessor that has learned from some rows, and those rows as a forest reads them."""

    recipe: Recipe
    """A formula's terms are the inputs of a recipe too."""
    training: TrainingSet


def _model_rows(fields: list[Field], x: Floats, index: pd.Index) -> TrainingSet:
    """Read a recipe's result, `(n_fields, n_rows)`, as any other table with a response."""
    predictors, outcomes = (
        [place for place, each in enumerate(fields) if each.role == role]
        for role in ("predictor", "outcome")
    )
    if len(outcomes) != 1 or not predictors:
        raise ValueError(
            f"A model needs one outcome and some predictors, but after the steps there are "
            f"{len(outcomes)} and {len(predictors)}. Let the steps select only predictors."
        )
    table, y = (as_table([fields[k] for k in own], x[own], index) for own in (predictors, outcomes))
    rows = read_training(table, y.iloc[:, 0], scope={}, keep_missing=True)
    return replace(rows, schema=rows.schema.handling("learn")) if rows.schema.incomplete else rows


def _predictor_pipeline(recipe: Recipe) -> Pipeline:
    """Return the way from a prepped recipe's predictors to the model's, without unused ones."""
    whole = Pipeline((f for f in recipe._inputs or () if f.role == "predictor"), recipe.steps)
    used = set().union(*whole.sources())
    return Pipeline((each for each in whole.inputs if each.name in used), recipe.steps)


def _prepare_recipe(recipe: Recipe, frame: pd.DataFrame) -> Prepared:
    recipe, fields, x = recipe._prepped(frame)
    training, pipeline = _model_rows(fields, x, frame.index), _predictor_pipeline(recipe)
    if leaks := set(training.schema.names) - {each.name for each in pipeline.fields}:
        raise ValueError(
            f"{listing(sorted(leaks))} are made from the outcome, which would predict itself. Let "
            "that step select only predictors."
        )
    faults = TextFaults()
    encoders = (step for step in recipe.steps if step.kind in ("other", "dummy", "integer"))
    encoded = {name for step in encoders for name in step.learned}  # These may have many labels.
    for each, variable in zip(pipeline.inputs, pipeline.variables, strict=True):
        if not variable.levels:
            continue
        if len(variable.levels) > MAX_LEVELS and not variable.takes_unseen:
            raise ValueError(f"{each.name!r} has over {MAX_LEVELS:,} levels. Use step_other.")
        inspect = faults.inspect_spelling if each.name in encoded else faults.inspect
        inspect(each.name, read_field(each.name, each.role, frame[each.name])[1])
    faults.refuse()
    return Prepared(recipe, training)


def _prepare_formula(
    formula: str, frame: pd.DataFrame, scope: Any, expands_logicals: bool
) -> Prepared:
    rows = read_training(formula, None, frame, scope=scope, keep_missing=True)
    if rows.schema.response is None:
        raise ValueError('The formula needs an outcome, as in "y ~ .".')
    roles = [*["predictor"] * len(rows.x), "outcome"]
    variables = [replace(v, absent=()) for v in (*rows.schema.predictors, rows.schema.response)]
    fields = [Field(each, role, each.kind) for each, role in zip(variables, roles, strict=True)]
    steps: tuple[RecipeStep, ...] = ()
    if expands_logicals:
        with quietly():
            logical = logical_names(read_design(formula, None, frame, scope))
        layout = {str(name): name in logical for name in rows.schema.names}
        steps = (RecipeStep("formula", [], {}, layout),)
    pipeline, x = Pipeline(fields, steps), np.vstack([rows.x, rows.targets])
    x[-1] += bool(rows.schema.classes)
    recipe = Recipe({each.name: each.role for each in fields}, steps, None, tuple(fields))
    with quietly():  # The formula has had its warnings.
        return Prepared(recipe, _model_rows(pipeline.fields, pipeline.apply(x), frame.index))


@dataclass(frozen=True, eq=False, repr=False)
class Workflow(Stored):
    """A preprocessor and a model. Each method that changes it returns a new one.

    Once it is fitted, it works with `save`, `to_onnx`, `partialPlot` and the other general
    functions, on the columns of the original table.

    >>> from pyrandomforest import load_dataset, tidymodels as tm
    >>> iris = load_dataset("iris")
    >>> model = workflow("Species ~ .", tm.rand_forest("classification", trees=50)).fit(iris)
    >>> model.augment(iris).columns[:2].tolist()
    ['.pred_class', '.pred_setosa']
    """

    preprocessor: Recipe | str | None = None
    spec: ModelSpec | None = None
    _recipe: Recipe | None = None
    _engine: Any = None

    _kind = "workflow"

    def __getattr__(self, name: str) -> Any:
        hint = suggestion(name, [each for each in dir(type(self)) if not each.startswith("_")])
        raise AttributeError(f"A workflow has no {name!r}, or it is not ported from R.{hint}")

    def add_recipe(self, recipe: Recipe | str) -> Self:
        """Set the preprocessor to a recipe. `update_recipe` is another name for it."""
        if not isinstance(recipe, Recipe | str):
            raise TypeError(f"A preprocessor is a recipe or a formula, not {recipe!r:.60}.")
        return type(self)(recipe, self.spec)

    def add_formula(self, formula: str) -> Self:
        """Set the preprocessor to a formula."""
        return self.add_recipe(formula)

    def add_model(self, spec: ModelSpec) -> Self:
        """Set the model. `update_model` is another name for it."""
        if not isinstance(spec, ModelSpec):
            raise TypeError(
                f"A model must be a rand_forest() or decision_tree(), not {spec!r:.60}."
            )
        return type(self)(self.preprocessor, spec)

    update_recipe, update_model = add_recipe, add_model

    def _prepare(self, frame: pd.DataFrame, scope: Mapping[str, object]) -> Prepared:
        if self.preprocessor is None and self._engine is not None:
            raise ValueError("This fit lacks the recipe that it was given. Call add_recipe().")
        if self.preprocessor is None or self.spec is None:
            raise ValueError(
                "A workflow needs both add_model(), and add_recipe() or add_formula()."
            )
        if isinstance(self.preprocessor, Recipe):
            return _prepare_recipe(self.preprocessor, frame)
        return _prepare_formula(self.preprocessor, frame, scope, not isinstance(self, ModelFit))

    def _fit_prepared(self, ready: Prepared, seed: int | None, n_jobs: int, final: bool) -> Self:
        spec, rows = self.extract_spec_parsnip(), ready.recipe._rows
        engine = spec._fit(ready.training, rows, seed, n_jobs, final)
        return replace(self, _recipe=ready.recipe, _engine=engine)

    @named_arguments
    def fit(self, data: Any, *, random_state: Any = None, n_jobs: int | None = None) -> Self:
        """Learn the steps from a table, and fit the model to their result.

        After `set_seed` it has R's digits. Otherwise, or with `random_state`, the forest grows on
        the parallel engine. `n_jobs` is the most threads to use.
        """
        frame, scope = own_table(data), caller_scope()
        with draws_for(random_state) as (source, seed), own_stream(source):
            if seed is None and self.extract_spec_parsnip().engine == "ranger":
                # R draws some of the recipe's rows, to see how many values are 0.
                table = getattr(self.preprocessor, "_data", None)
                count = 0 if table is None else len(table)
                source.sample(count, min(count, 1000))
            return self._fit_prepared(self._prepare(frame, scope), seed, thread_count(n_jobs), True)

    @cached_property
    def _schema_and_steps(self) -> tuple[Schema, tuple[Step, ...]]:
        """The variables to read from new data, and the steps from them to the trees' columns."""
        pipeline, own = _predictor_pipeline(self._prepped), model_of(self._engine).schema
        made = Schema(tuple(each.variable for each in pipeline.fields))
        schema = Schema(pipeline.variables, own.response, missing="learn")
        return schema, (*pipeline.steps, Recode(made, own))

    def _predicted(self, x: Floats, index: pd.Index, kinds: Any, n_jobs: int) -> pd.DataFrame:
        """Return each of these kinds of prediction for the trees' columns, with R's draws."""
        model, parts = model_of(self._engine), []
        outcome, totals = model.outcome, model.totals(x, n_jobs)
        warn_of_unpredicted_rows(model.schema, x, index, "new_data")
        for kind in kinds:
            values = outcome.predicted(totals)
            if self.extract_spec_parsnip().engine == "ranger" and draws_ties():
                seeding = read_seeding(draw_seed(), n_jobs)
                values = with_ties_drawn(forest_of(model), x, totals, values, seeding)
            predicted = outcome.as_series(values, index, ".pred" + "_class" * (kind == "class"))
            if kind != "prob":
                parts.append(predicted.to_frame())
                continue
            table = outcome.as_table(outcome.probabilities(totals), index)
            classes = predicted.cat.categories  # The training rows may have lacked one.
            if "class" in classes:
                raise ValueError("The class 'class' would get the column .pred_class. Rename it.")
            parts.append(table.reindex(columns=classes, fill_value=0.0).add_prefix(".pred_"))
        return pd.concat(parts, axis=1)

    @property
    def _kinds(self) -> list[str]:
        """The kinds of prediction that the model has, with its default first."""
        if not model_of(self.extract_fit_engine()).schema.classes:
            return ["numeric"]
        return ["class"] if predicts_only_classes(self._engine) else ["class", "prob"]

    @named_arguments
    @on_any_data
    def predict(
        self, new_data: Any, type: str | None = None, *, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Return a table of predictions, on the index of `new_data`.

        `type` is "class" for the column `.pred_class`, "prob" for a `.pred_` column for each class,
        or "numeric" for `.pred`.
        """
        kind = self._kinds[0] if type is None else choice("type", type, self._kinds)
        x, index = model_of(self).encode(new_data, "new_data")
        return self._predicted(x, index, [kind], thread_count(n_jobs))

    @named_arguments
    def augment(self, new_data: Any, *, n_jobs: int | None = None) -> pd.DataFrame:
        """Return a table with every kind of prediction in front of its own columns."""
        x, index = model_of(self).encode(frame := own_table(new_data, "new_data"), "new_data")
        table = self._predicted(x, index, self._kinds, thread_count(n_jobs))
        outcome = model_of(self).response.name
        if isinstance(self, ModelFit) and ".pred" in table and outcome in frame:
            table[".resid"] = frame[outcome].to_numpy(float, na_value=np.nan) - table[".pred"]
        return pd.concat([table, frame.drop(columns=table.columns, errors="ignore")], axis=1)

    def extract_fit_engine(self) -> Any:
        """Return the `Ranger`, `RandomForest` or `Rpart`, which reads the prepared columns."""
        if self._engine is None:
            raise ValueError("This workflow is not fitted. Call fit(data), and use its result.")
        return self._engine

    def extract_fit_parsnip(self) -> "ModelFit":
        """Return the model without the preprocessor. It reads the prepared columns."""
        variables = model_of(self.extract_fit_engine()).schema.predictors
        fields = tuple(Field(replace(each, absent=()), "predictor", "") for each in variables)
        recipe = Recipe({each.name: each.role for each in fields}, _inputs=fields)
        return ModelFit(None, self.spec, recipe, self._engine)

    @property
    def _prepped(self) -> Recipe:
        self.extract_fit_engine()
        assert self._recipe is not None
        return self._recipe

    def extract_recipe(self) -> Recipe:
        """Return the recipe as the fit prepped it."""
        if isinstance(self.preprocessor, str):
            raise ValueError("This workflow has a formula, and no recipe.")
        return self._prepped

    def extract_preprocessor(self) -> Recipe | str | None:
        """Return the recipe or the formula as it was given."""
        return self.preprocessor

    def extract_spec_parsnip(self) -> ModelSpec:
        """Return the model as it was given."""
        if self.spec is None:
            raise ValueError("This workflow has no model. Call add_model().")
        return self.spec

    def _tuned(self) -> Iterator[tuple[int | None, str, Parameter]]:
        """Yield each tuned argument's step, or None for the model, with its name and parameter."""
        if self.spec is not None:
            yield from ((None, *each) for each in marked({**self.spec.args, **self.spec.eng_args}))
        for place, step in enumerate(getattr(self.preprocessor, "steps", ())):
            yield from ((place, *each) for each in marked(step.options, step.kind))

    def extract_parameter_set_dials(self) -> Parameters:
        """Return the parameters that are marked with `tune()`."""
        found = Parameters(parameter for *_, parameter in self._tuned())
        if twice := repeated(each.id for each in found):
            raise ValueError(f'{listing(twice)} is tuned twice. Name one, as in tune("other").')
        return found

    def finalize_workflow(self, parameters: Any) -> Self:
        """Put values in the place of `tune()`, from a dict or a table of one row."""
        if isinstance(parameters, pd.DataFrame):
            if len(parameters) != 1:
                raise ValueError("parameters must have one row, as from select_best().")
            parameters = parameters.to_dict("records")[0]
        recipe, spec = self.preprocessor, self.spec
        for place, name, parameter in self._tuned():
            if parameter.id not in parameters:
                continue
            given = {name: parameters[parameter.id]}
            if place is not None and isinstance(recipe, Recipe):
                steps = list(recipe.steps)
                steps[place] = steps[place]._replace(options={**steps[place].options, **given})
                recipe = replace(recipe, steps=tuple(steps))
            elif spec is not None:
                spec = spec.set_args(**given)
        return type(self)(recipe, spec)

    def __repr__(self) -> str:
        title = "Workflow" + " [trained]" * (self._engine is not None)
        parts = self.preprocessor or self._recipe, self._engine or self.spec
        return f"== {title}\n\n-- Preprocessor\n{parts[0]}\n\n-- Model\n{parts[1]}"

    def _without_rows(self) -> Self:
        recipe = replace(self._prepped, _data=None, _rows=None)
        given = recipe if isinstance(self.preprocessor, Recipe) else self.preprocessor
        return type(self)(given, self.spec, recipe, self._engine._without_rows())

    def _write(self, state: State) -> None:
        write_workflow(self, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return read_workflow(cls, state)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._engine is None:
            return type(self), (self.preprocessor, self.spec)
        return super().__reduce__()

    # As with a forest, a pickle leaves the training predictors out and a copy keeps them.
    def __copy__(self) -> Self:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return replace(self)  # Nothing in it can be changed.


class ModelFit(Workflow):
    """A model fitted to a formula, with no workflow. In regression, `augment` adds `.resid`."""

    _kind = "parsnip"

    def __repr__(self) -> str:
        return f"parsnip model object\n\n{self._engine}"


class WorkflowModel(WrappedModel):
    """The engine's forest, behind the recipe's steps."""

    splits_between_levels = False

    def __init__(self, fit: Workflow) -> None:
        super().__init__(fit, *fit._schema_and_steps, fit.extract_fit_engine())
        self.has_preprocessing = any(step.kind != "formula" for step in fit._prepped.steps)

    def predict_chunk(self, rows: pd.DataFrame, options: dict[str, Any]) -> Any:
        table = self.predict(rows, **options)
        return table if options.get("type") == "prob" else table.iloc[:, 0]

    def with_forest(self, forest: Forest) -> Workflow:
        return replace(self.fit, _engine=self.final.with_forest(forest))


register_model(Workflow, WorkflowModel)


def _fit_model(self: ModelSpec, formula: str, data: Any, **options: Any) -> ModelFit:
    """Fit the model to a formula's columns. The `options` and the result are as for a workflow."""
    return ModelFit(formula, self).fit(data, **options)


ModelSpec.fit = _fit_model  # type: ignore[attr-defined]


@named_arguments
def workflow(preprocessor: Recipe | str | None = None, spec: ModelSpec | None = None) -> Workflow:
    """Bundle a `preprocessor`, which is a recipe or a formula, with a model's `spec`.

    Either may be added later.

    >>> from pyrandomforest import tidymodels as tm
    >>> workflow().add_formula("y ~ .").add_model(tm.rand_forest("regression")).preprocessor
    'y ~ .'
    """
    made = Workflow() if preprocessor is None else Workflow().add_recipe(preprocessor)
    return made if spec is None else made.add_model(spec)
