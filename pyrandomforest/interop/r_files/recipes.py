"""A fitted workflow of R's, whose recipe has steps, as a workflow of this package."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pyrandomforest.data import Variable
from pyrandomforest.interop.r_files.model_matrix import contrasts_of_fit
from pyrandomforest.interop.r_files.trees import split_points
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.interop.r_files.variables import ColumnHints
from pyrandomforest.interop.r_files.wrappers import remedy_for
from pyrandomforest.packages.tidymodels.models import ENGINES, ModelSpec
from pyrandomforest.packages.tidymodels.pipeline import REMOVERS, Field, Pipeline, RecipeStep
from pyrandomforest.packages.tidymodels.recipes import Recipe
from pyrandomforest.packages.tidymodels.storage import check_columns
from pyrandomforest.packages.tidymodels.workflows import Workflow
from pyrandomforest.storage.state import require

_KEEPS_ORIGINALS = {"indicate_na": True, "dummy": False, "pca": False}


def _is_true(value: Value) -> bool:
    return bool(len(value) and value.numbers()[0])


def steps_for_new_data(workflow: Value) -> list[Value]:
    """Return the steps of a workflow's recipe that `predict` applies."""
    steps = workflow["pre"]["mold"]["blueprint"]["recipe"]["steps"].items()
    return [step for step in steps if not _is_true(step["skip"])]


def _inputs(blueprint: Value) -> Iterator[Field]:
    for name, column in blueprint["ptypes"]["predictors"].fields().items():
        labels = column.attribute("levels") or blueprint["recipe"]["orig_lvls"][name]["values"]
        if column.kind == "STR" or column.inherits("factor"):
            kind: Any = "ordered" if column.inherits("ordered") else "factor"
            levels = tuple(labels.keywords())
            variable = Variable(name, kind, levels) if levels else Variable(name)
        else:
            is_date, is_time = map(column.inherits, ("Date", "POSIXct"))
            kind = "time" if is_time or column.inherits("difftime") else "double"
            variable = Variable(name, "date" if is_date else "number")
        yield Field(variable, "predictor", kind)


def _by_name(value: Value) -> dict[str, Any]:
    """Read a named list or vector of single values."""
    if value.kind == "VEC":
        return {name: each.numbers(1)[0] for name, each in value.fields().items()}
    if not (names := value.names()):
        return {}
    return dict(zip(names, value.texts() if value.kind == "STR" else value.numbers(), strict=True))


def _moments(names: Any, means: Value, spreads: Value) -> dict[str, list[float]]:
    """Return the mean and the spread of each of `names`, or else of each column that has one."""
    mean, spread = _by_name(means), _by_name(spreads)
    return {name: [mean.get(name, 0.0), spread.get(name) or 1.0] for name in names or mean | spread}


def _components(step: Value) -> dict[str, list[float]]:
    found, count = step["res"], step["num_comp"].integer()
    if not (count and (names := found["rotation"].dimnames(0))):
        return {}
    loadings = found["rotation"].numbers(len(names), len(found["rotation"]) // len(names))
    moments = _moments(names, found["center"], found["scale"])
    return {
        name: moments[name] + own[:count].tolist()
        for name, own in zip(names, loadings, strict=True)
    }


def _integer_keys(step: Value, variables: dict[str, Variable]) -> Iterator[tuple[str, list[float]]]:
    for name, key in step["key"].fields().items():
        if name in variables and (levels := variables[name].levels):
            require(key["value"].texts() == list(levels), f"step_integer reorders {name!r}")
            yield name, list(range(1, len(levels) + 1))
        else:
            yield name, key["value"].numbers().tolist()


def _contrasts(step: Value, variables: dict[str, Variable], forest: Value) -> Iterator[Any]:
    given = [each.keywords() for each in step["contrasts"].items()]
    usual = given in ([], [["contr.treatment"], ["contr.poly"]])
    require(usual, "step_dummy has contrasts of its own")
    kept = forest["forest"]
    columns = kept["independent.variable.names"].texts() or forest["importance"].dimnames(0)
    for name in (name for name in step["levels"].fields() if name in variables):
        if variables[name].kind != "ordered" or _is_true(step["one_hot"]):
            yield name, None
            continue
        count = len(variables[name].levels)
        own = [f"{name}_{k:0{len(str(count - 1))}}" for k in range(1, count)]
        splits = {
            k: split_points(kept, columns.index(n)) for k, n in enumerate(own) if n in columns
        }
        yield name, contrasts_of_fit(name, count, splits).tolist()


def _read_step(step: Value, variables: dict[str, Variable], forest: Value) -> RecipeStep:
    name = [*step.attribute("class").keywords(), ""][0]
    kind, objects = name.removeprefix("step_"), step["objects"].fields()
    text = {key: "".join(step[key].keywords()) for key in ("prefix", "new_level", "other")}
    readers: dict[str, Callable[[], Any]] = {
        **dict.fromkeys(REMOVERS, lambda: dict.fromkeys(step["removals"].keywords())),
        **dict.fromkeys(["indicate_na", "log"], lambda: dict.fromkeys(step["columns"].keywords())),
        **dict.fromkeys(
            ["center", "scale", "normalize"], lambda: _moments((), step["means"], step["sds"])
        ),
        "impute_mean": lambda: _by_name(step["means"]),
        "impute_median": lambda: _by_name(step["medians"]),
        "impute_mode": lambda: _by_name(step["modes"]),
        "unknown": lambda: dict.fromkeys(objects, text["new_level"]),
        "novel": lambda: {k: [*own.texts(), text["new_level"]] for k, own in objects.items()},
        "other": lambda: {
            column: [*own["keep"].texts(), text["other"]]
            for column, own in objects.items()
            if _is_true(own["collapse"])
        },
        "integer": lambda: _integer_keys(step, variables),
        "dummy": lambda: _contrasts(step, variables, forest),
        "pca": lambda: _components(step),
    }
    keeps = step["keep_original_cols"]
    is_usual = not keeps or _is_true(keeps) == _KEEPS_ORIGINALS.get(kind)
    what = name if kind not in readers else f"{name} with signed or keep_original_cols"
    require(
        kind in readers and is_usual and not _is_true(step["signed"]),
        f"its recipe has {what:.80}, which is not ported from R. {remedy_for('workflow')}",
    )
    numbers = {k: step[k].numbers(1)[0] for k in ("base", "offset") if step[k]}
    flags = {key: _is_true(step[key]) for key in ("one_hot", "zero_based")}
    return RecipeStep(kind, [], {**numbers, **flags, **text}, dict(readers[kind]()))


def as_workflow(value: Value, read_forest: Callable[[Value, ColumnHints], Any]) -> Workflow:
    """Convert the recipe, and have `read_forest` convert the forest behind it."""
    parsnip, steps = value["fit"]["fit"], []
    plain = not (len(value["post"]["actions"]) or parsnip["preproc"]["terms"])
    require(plain, f"it has a postprocessor or a formula of its own. {remedy_for('workflow')}")
    pipeline = Pipeline(_inputs(blueprint := value["pre"]["mold"]["blueprint"]))
    for step in steps_for_new_data(value):
        variables = {each.name: each.variable for each in pipeline.fields}
        steps.append(_read_step(step, variables, parsnip["fit"]))
        pipeline.add(steps[-1])
    used = set().union(*pipeline.sources())
    if time := [each.name for each in pipeline.inputs if each.type == "time" and each.name in used]:
        raise ValueError(f"its recipe reads {time[0]!r}, which holds times. Make that a number")
    levels = {each.name: each.variable.levels for each in pipeline.fields if each.variable.levels}
    outcome = "".join(blueprint["ptypes"]["outcomes"].fields())
    engine = read_forest(parsnip["fit"], ColumnHints(levels, {}))
    forest = engine._fitted
    assert forest.schema.response is not None
    forest.schema = replace(forest.schema, response=replace(forest.schema.response, name=outcome))
    mode = "classification" if forest.schema.classes else "regression"
    spec = ModelSpec(mode, next(name for name in ENGINES if parsnip["fit"].inherits(name)))
    roles = {each.name: each.role for each in pipeline.inputs}
    fit = Workflow(None, spec, Recipe(roles, tuple(steps), _inputs=tuple(pipeline.inputs)), engine)
    check_columns(fit)
    return fit
