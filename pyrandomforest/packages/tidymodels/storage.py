"""The stored fields of a fitted workflow. The recipe's table is never among them."""

from typing import Any

from pyrandomforest.data import Variable
from pyrandomforest.packages.caret.methods import METHODS
from pyrandomforest.packages.tidymodels.models import ENGINES, MODES, ModelSpec
from pyrandomforest.packages.tidymodels.pipeline import REMOVERS, Field, Pipeline, RecipeStep
from pyrandomforest.packages.tidymodels.recipes import Recipe
from pyrandomforest.storage.records import Part, Record, Value
from pyrandomforest.storage.row_labels import setting_from_json, setting_to_json
from pyrandomforest.storage.state import State, parsing, require

_SETTINGS = Value(
    dict,
    dump=lambda given: {name: setting_to_json(each) for name, each in given.items()},
    load=lambda stored: {name: setting_from_json(each) for name, each in stored.items()},
)
_SPEC = Record(
    ModelSpec,
    key="spec",
    mode=Value(str, among=MODES),
    engine=Value(str, among=ENGINES),
    args=_SETTINGS,
    eng_args=_SETTINGS,
)
_RECIPE = Record(
    key="recipe",
    roles=Value(dict),
    inputs=Value(list),
    steps=Value(list),
    formula=Value(str, default=None),
    can_refit=Value(bool),
)


def _engine(spec: ModelSpec) -> Record:
    return Record(fit=Part(METHODS[ENGINES[spec.engine][0]].model_class))


def write_workflow(fit: Any, state: State) -> None:
    engine, recipe, given = fit.extract_fit_engine(), fit._prepped, fit.preprocessor
    used = {str(each.name) for each in fit._schema_and_steps[0].predictors}
    # A column that the model does not read, such as an identifier, may name the rows.
    kept = [each for each in recipe._inputs if each.name in used or each.role == "outcome"]
    pipeline, steps = Pipeline(kept), []
    for step in recipe.steps:
        present = {each.name for each in pipeline.fields}
        is_whole = step.kind == "pca"  # It passes over a table that lacks any of its columns.
        names = present | (recipe.roles.keys() if step.kind in REMOVERS else set())
        learned = [pair for pair in step.learned.items() if is_whole or pair[0] in names]
        steps.append([step.kind, step.selectors, _SETTINGS.dump(step.options), learned])
        pipeline.add(step)
    pairs = zip(pipeline.variables, kept, strict=True)
    _SPEC.write(state, fit.spec)
    _engine(fit.spec).write(state, fit=engine)
    _RECIPE.write(
        state,
        roles=recipe.roles,
        inputs=[[variable.to_json(), each.role, each.type] for variable, each in pairs],
        steps=steps,
        formula=given if isinstance(given, str) else None,
        can_refit=given is not None,
    )


def check_columns(fit: Any) -> None:
    """The steps must give the columns that the trees read, since kernels check no bounds."""
    recode = fit._schema_and_steps[1][-1]
    require(recode.is_possible, "its recipe does not give the columns that its forest reads")


def read_workflow(kind: Any, state: State) -> Any:
    spec, stored = _SPEC.read(state), _RECIPE.read(state)
    engine = _engine(spec).read(state)["fit"]
    with parsing("the recipe", TypeError, ValueError, LookupError, AttributeError):
        inputs = tuple(Field(Variable.from_json(v), *more) for v, *more in stored["inputs"])
        steps = tuple(
            RecipeStep(name, selectors, _SETTINGS.load(options), dict(learned))
            for name, selectors, options, learned in stored["steps"]
        )
        recipe = Recipe(stored["roles"], steps, _inputs=inputs)
        given = stored["formula"] or (recipe if stored["can_refit"] else None)
        check_columns(fit := kind(given, spec, recipe, engine))
    return fit
