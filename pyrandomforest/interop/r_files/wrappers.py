"""Finding the forests in an object of R's, and what the models that wrap them do to new data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.messages import listing
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.model.base import Model
from pyrandomforest.packages.caret.preprocessing import TRANSFORMS
from pyrandomforest.storage.state import require
from pyrandomforest.trees.format import LEAF

_WRAPPERS = {"train": ("finalModel",), "model_fit": ("fit",), "workflow": ("fit", "fit", "fit")}
"""Where the fits of caret, parsnip and workflows keep their forest."""

_CARET_METHODS = ("rf", "parRF", "ranger", "rpart")
"""The methods of caret that predict what their forest predicts."""


class WrappedForest(NamedTuple):
    """A forest, and what is known of how its columns were made."""

    forest: Value
    terms: Value
    response_terms: Value
    levels: dict[str, Value]
    """The labels of factors and text, where a wrapper stored them."""
    classes: dict[str, str]
    """The variables' classes, where the terms have them wrong."""
    contrasts: Value | None = None
    """None unless the forest's columns are those of a model matrix, or are preprocessed."""
    preprocessing: Value | None = None

    def labels(self, name: str, own: Value) -> list[str | None]:
        """Return a column's levels, from the forest's `own` or else the wrapper's. NA is None."""
        labels = own if own.kind == "STR" else self.levels.get(name, own)
        return labels.strings() if labels.kind == "STR" else []


def _forest_in(value: Value) -> tuple[Value, tuple[str, ...]]:
    path = next((path for kind, path in _WRAPPERS.items() if value.inherits(kind)), ())
    for name in path:
        value = value[name]
    return value, path


def find_models(value: Value, path: str = "") -> Iterator[tuple[str, Value]]:
    """Yield each forest or wrapped forest in nested lists, with its path in R: `fits$rf[[2]]`."""
    if any(map(_forest_in(value)[0].inherits, ("randomForest", "ranger", "rpart"))):
        yield path, value
        return
    if value.kind != "VEC":
        return
    names, seen = value.attribute("names").keywords(), {""}
    for place, item in enumerate(value.items()):
        name = names[place] if place < len(names) else ""
        step = f"[[{place + 1}]]" if name in seen else f"${name}" if path else name
        seen.add(name)
        yield from find_models(item, path + step)


def bare_forests(models: dict[str, Value]) -> dict[str, Value]:
    """Return the forests without their wrappers, by their own paths, such as `finalModel`."""
    found = {}
    for path, value in models.items():
        forest, steps = _forest_in(value)
        found["$".join(filter(None, [path, *steps]))] = forest
    return found


def remedy_for(wrapper: str) -> str:
    """Say how to read the forest without this wrapper."""
    path = "$".join(_WRAPPERS[wrapper])
    return f"To do that yourself, ask for the forest alone, by a name that ends in {path!r}"


def _refuse_preprocessing(subject: str, transforms: object, wrapper: str = "train") -> None:
    cause = f"{subject} transforms the predictors or predictions of this model outside its forest"
    require(not transforms, f"{cause}. {remedy_for(wrapper)}")


def refuse_clipping(value: Value, model: Model) -> None:
    """Refuse caret's `predictionBounds`, unless no prediction of the forest can pass them."""
    bounds = value["control"]["predictionBounds"]
    has_trees = not model.forest or model.forest.get(KeptTrees)
    if not len(bounds) or model.schema.classes or not has_trees:
        return
    ensemble = model.ensemble()
    limits = bounds.numbers(2)
    if bounds.kind == "LGL":  # TRUE stands for a limit that caret took from the response.
        limits = np.where(limits == 1, value["yLimits"].numbers(2) if limits.any() else 0, np.nan)
    reached = ensemble.trees.value[ensemble.trees.nodes["column"] == LEAF]
    if (line := ensemble.line) is not None:
        reached = line.apply(reached)
    clips = reached.min() < limits[0] or reached.max() > limits[1]
    _refuse_preprocessing("with predictionBounds, caret", clips)


def _workflow(value: Value, forest: Value) -> WrappedForest:
    blueprint = value["pre"]["mold"]["blueprint"]
    columns = blueprint["ptypes"]["predictors"].fields()
    levels = {name: each.attribute("levels") for name, each in columns.items()}
    levels = {name: labels for name, labels in levels.items() if labels}
    classes = {name: "character" for name, each in columns.items() if each.kind == "STR"}
    if blueprint["indicators"].keywords() != ["none"]:
        levels |= blueprint["levels"].fields()
    classes |= {
        name: "ordered" if columns[name].inherits("ordered") else "factor" for name in levels
    }
    terms = blueprint["terms"]
    contrasts = blueprint["contrasts"] if terms else None
    return WrappedForest(forest, terms["predictors"], terms["outcomes"], levels, classes, contrasts)


def read_model(value: Value) -> WrappedForest:
    """Unwrap a forest, or refuse a wrapper whose changes to the data cannot be repeated here."""
    forest = _forest_in(value)[0]
    if value.inherits("train"):
        terms, learned = value["terms"], value["preProcess"]
        method = value["method"].text()
        shown = "your own code" if method == "custom" else repr(method)
        require(
            method in ("", *_CARET_METHODS),
            f"the method of this caret model is {shown:.60}, which may change the predictors or "
            f"predictions and cannot be run here. {remedy_for('train')}",
        )
        _refuse_preprocessing("caret", value["recipe"])
        used = [name for name, columns in learned["method"].fields().items() if len(columns)]
        used = used or learned["method"].keywords()  # An old caret lists only their names.
        others = [name for name in used if name not in (*TRANSFORMS, "ignore", "remove")]
        _refuse_preprocessing(f"with {listing(others):.200}, caret", others)
        contrasts = value["contrasts"] if terms or learned else None
        levels = value["xlevels"].fields()
        return WrappedForest(forest, terms, terms, levels, {}, contrasts, learned or None)
    if value.inherits("workflow"):
        _refuse_preprocessing("a workflow", len(value["post"]["actions"]), "workflow")
        if not value["fit"]["fit"]["preproc"]["terms"]:
            return _workflow(value, forest)
        value = value["fit"]["fit"]  # The model has a formula of its own.
    if value.inherits("model_fit") and (terms := value["preproc"]["terms"]):
        return WrappedForest(forest, terms, terms, value["preproc"]["xlevels"].fields(), {})
    return WrappedForest(forest, forest["terms"], forest["terms"], {}, {})
