"""A forest with what ranger's results need beside it, and how that is stored."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyrandomforest.engine.accumulators.errors import OutOfBag
from pyrandomforest.engine.accumulators.trees import KeptTrees
from pyrandomforest.engine.forest import Forest
from pyrandomforest.engine.storage import read_forest, write_forest
from pyrandomforest.storage.state import State, require


class Modes(NamedTuple):
    """The settings that shape ranger's results, and that a `Forest` does not hold."""

    n_rows: int = 1
    splitrule: str = ""
    importance: str = "none"
    scale_importance: bool = False
    factors: str = "ignore"
    replace: bool = True
    oob_error: bool = True
    node_stats: bool = False
    numeric_classes: bool = False
    """Whether the classes were given as numbers, and so are predicted as numbers."""
    weighted: bool = False
    """Whether the fit had `case_weights`."""
    given_bags: bool = False
    """Whether the fit had `inbag`. `OutOfBag` says so too, but small files leave that out."""


_SINCE_VERSION_3 = ("weighted", "given_bags")


@dataclass
class RangerForest(Forest):
    """A probability forest is one whose `params.class_shares` is set."""

    modes: Modes = field(default_factory=Modes)
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    """Finished results, by the names in `_figure_shapes`."""

    @property
    def treetype(self) -> str:
        if self.params.class_shares:
            return "Probability estimation"
        return "Classification" if self.n_classes else "Regression"


def _figure_shapes(forest: RangerForest) -> dict[str, tuple[int | None, ...]]:
    n_rows, n_columns, n_classes = forest.modes.n_rows, len(forest.schema.names), forest.n_classes
    kept = forest.get(KeptTrees)
    return {
        "importance": (n_columns,),
        "local_importance": (n_rows, n_columns),
        # The rest come from R's files, which lack the response that they are worked out from.
        "predictions": (n_rows, n_classes) if forest.params.class_shares else (n_rows,),
        "errors": (2,),
        "confusion": (n_classes, None),
        "inbag": (forest.n_trees, n_rows),
        "node_responses": (0 if kept is None else len(kept.trees.nodes),),
        "oob_responses": (n_rows, None),
    }


def write_ranger(forest: RangerForest, state: State) -> None:
    write_forest(forest, state)
    for name, value in forest.modes._asdict().items():
        state.put(f"ranger.{name}", value)
    for name, table in forest.figures.items():
        state.put(f"ranger.figures.{name}", table)


def read_ranger(state: State) -> RangerForest:
    usual = Modes._field_defaults
    names = [name for name in usual if f"ranger.{name}" in state or name not in _SINCE_VERSION_3]
    modes = Modes(**{name: state.value(f"ranger.{name}", type(usual[name])) for name in names})
    forest = RangerForest(**vars(read_forest(state)), modes=modes)
    n_rows = modes.n_rows if forest.training is None else len(forest.training)
    require(0 < modes.n_rows == n_rows < 2**31, "ranger.n_rows is out of range")
    oob = forest.get(OutOfBag)
    require(oob is None or oob.given_bags == modes.given_bags, "ranger.given_bags is inconsistent")
    require(forest.schema.response is not None, "the forest has no response")
    require(forest.n_classes or not forest.params.class_shares, "a regression has probabilities")
    is_numeric = all(not isinstance(label, str) for label in forest.schema.classes)
    require(is_numeric or not modes.numeric_classes, "the classes are not numbers")
    for name, shape in _figure_shapes(forest).items():
        if (key := f"ranger.figures.{name}") in state:
            forest.figures[name] = state.array(key, np.float64, *shape)
    if (counts := forest.figures.get("confusion")) is not None:
        require(counts.shape[1] - forest.n_classes in (0, 1), "confusion has the wrong shape")
    if forest.treetype == "Classification" and "predictions" in forest.figures:
        codes = forest.figures["predictions"]
        require(np.isin(codes, np.arange(-1, forest.n_classes)).all(), "a class is unknown")
    return forest
