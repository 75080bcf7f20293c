"""From what a recipe's steps learned to the `Step`s that change encoded columns.

Fitting, loading and reading R's files all come through here. A step passes over the columns that
the table lacks, so one recipe serves the training rows, new rows with no outcome, and a model that
reads only some of the predictors.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label, Variable
from pyrandomforest.data.columns.labels import r_labels, repeated
from pyrandomforest.data.columns.tables import make_name
from pyrandomforest.model.dummies import COMPLEMENT, Dummies
from pyrandomforest.model.steps import (
    Indicators,
    Logarithm,
    Lookup,
    LookupTable,
    Projection,
    Rescale,
    Step,
)
from pyrandomforest.packages.caret.splits import numbered

REMOVERS = ("rm", "zv", "nzv", "corr")


class RecipeStep(NamedTuple):
    """One call such as `step_dummy(...)`. All its fields are plain data, as JSON holds it."""

    kind: str
    selectors: Sequence[str]
    options: Mapping[str, Any]
    learned: Mapping[str, Any] = {}
    """What it learned of each column that it changes, once it is prepped."""

    @property
    def samples(self) -> bool:
        """Whether it chooses training rows, and changes no column."""
        return self.kind in ("downsample", "upsample")


class Field(NamedTuple):
    """A column at some point of a recipe."""

    variable: Variable
    role: str
    type: str
    """What selectors test while a recipe is prepped, such as "double" or "ordered"."""
    is_changed: bool = False

    @property
    def name(self) -> str:
        return str(self.variable.name)


def _made(name: str, role: str = "predictor", type: str = "double") -> Field:
    return Field(Variable(name), role, type, True)


class Pipeline:
    """The steps so far, and the columns that they give. Each kind of step has a method."""

    def __init__(self, fields: Iterable[Field], steps: Iterable[RecipeStep] = ()) -> None:
        self.inputs = self.fields = list(fields)
        self.steps: list[Step] = []
        self._takes_unseen: set[str] = set()
        for step in steps:
            self.add(step)

    def add(self, step: RecipeStep) -> None:
        """Add a prepped step."""
        own = {k: step.learned[f.name] for k, f in enumerate(self.fields) if f.name in step.learned}
        self.fields = list(self.fields)
        if own:
            getattr(self, _BUILDERS[step.kind])(own, step)
        if twice := repeated(each.name for each in self.fields):
            raise ValueError(f"It would make a second column {listing(twice)}. Rename the first.")

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables to read from a table."""
        takes = self._takes_unseen
        return tuple(replace(f.variable, takes_unseen=f.name in takes) for f in self.inputs)

    def apply(self, x: Floats, first: int = 0) -> Floats:
        """Put columns, `(n_columns, n_rows)`, through the steps from the `first` on."""
        for step in self.steps[first:]:
            x = step.apply(x)
        return x

    def sources(self) -> list[set[str]]:
        """Name the inputs that each column is made from."""
        found = [{each.name} for each in self.inputs]
        for step in self.steps:
            found = [set().union(*(found[each] for each in own)) for own in step.sources()]
        return found

    def _in_order(self, step: RecipeStep) -> Iterator[tuple[int, Any]]:
        """Yield each of a step's columns' place and what it learned, in the selected order."""
        places = {each.name: place for place, each in enumerate(self.fields)}
        return ((places[name], own) for name, own in step.learned.items() if name in places)

    def _change(self, place: int, **changes: Any) -> None:
        self.fields[place] = self.fields[place]._replace(is_changed=True, **changes)

    def _drop(self, own: dict[int, Any], step: RecipeStep) -> None:
        kept = np.delete(np.arange(len(self.fields)), list(own))
        self.steps.append(Rescale.keeping(kept))
        self.fields = [self.fields[place] for place in kept]

    def _rescale(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Each column has a shift and a divisor."""
        self.steps.append(made := Rescale.keeping(np.arange(len(self.fields))))
        for place, (shift, divisor) in own.items():
            made.shift[place], made.divisor[place] = shift, divisor
            self._change(place, type="double")

    def _fill(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Each column has a number or a label. A label may be a new level."""
        self.steps.append(made := Rescale.keeping(np.arange(len(self.fields))))
        for place, fill in own.items():
            self._change(place)
            if levels := self.fields[place].variable.levels:
                self._set_levels(place, levels := (*levels, *[fill] * (fill not in levels)))
            made.fill[place] = levels.index(fill) + 1 if levels else fill

    def _set_levels(self, place: int, levels: tuple[Label, ...]) -> None:
        if levels != (old := self.fields[place].variable).levels:
            self._change(place, variable=Variable(old.name, old.kind, levels))

    def _pool(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Each column has None, or new levels of which the last takes all others, even unseen."""
        tables = []
        for place, levels in (pair for pair in own.items() if pair[1]):
            old, codes = self.fields[place], {label: k for k, label in enumerate(levels, 1)}
            values = np.array([codes.get(each, len(levels)) for each in old.variable.levels], float)
            keys = np.arange(1, len(values) + 1, dtype=np.float64)
            tables.append(LookupTable(place, keys, values, len(levels)))
            self._set_levels(place, tuple(levels))
            self._takes_unseen.add(old.name)
        self.steps.append(Lookup(len(self.fields), tuple(tables)))

    def _ordinal_encode(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Each column has its distinct values, ascending. A factor's are its codes."""
        tables, from_zero = [], bool(step.options["zero_based"])
        for place, keys in own.items():
            values = np.arange(len(keys)) + 1.0 - from_zero
            tables.append(LookupTable(place, np.array(keys, float), values, len(keys) * from_zero))
            if (old := self.fields[place]).variable.levels:
                self._takes_unseen.add(old.name)
            self.fields[place] = _made(old.name, old.role, "integer")
        self.steps.append(Lookup(len(self.fields), tuple(tables)))

    def _indicate(self, own: dict[int, Any], step: RecipeStep) -> None:
        places = [place for place, _ in self._in_order(step)]
        self.steps.append(Indicators(len(self.fields), np.array(places)))
        names = [f"{step.options['prefix']}_{self.fields[place].name}" for place in places]
        self.fields += [_made(name, type="integer") for name in names]

    def _log(self, own: dict[int, Any], step: RecipeStep) -> None:
        offset, base = float(step.options["offset"]), float(step.options["base"])
        self.steps.append(Logarithm(len(self.fields), np.array(list(own)), offset, base))
        for place in own:
            self._change(place, type="double")

    def _dummy(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Each column has its table of contrasts, or None for 0/1 columns."""
        tables: list[Floats | None] = [None] * len(self.fields)
        columns = [(each, (place, 0)) for place, each in enumerate(self.fields) if place not in own]
        for place, contrasts in self._in_order(step):
            old = self.fields[place]
            count = len(labels := r_labels(old.variable.levels))
            require_memory(8 * count * count, f"The dummies of {old.name!r}", "Use step_other.")
            first = int(not step.options["one_hot"])
            table = np.eye(count)[:, first:] if contrasts is None else np.array(contrasts, float)
            names = [f"{old.name}_{make_name(label)}" for label in labels[first:]]
            names = list(numbered(f"{old.name}_", names)) if old.type == "ordered" else names
            columns += [(_made(name), (place, k)) for k, name in enumerate(names)]
            tables[place] = table.reshape(count, len(names))
        self._design_columns(columns, tables)

    def _design_columns(
        self, columns: list[tuple[Field, Any]], tables: list[Floats | None]
    ) -> None:
        self.fields = [field for field, _ in columns]
        names = [field.name for field in self.fields]
        self.steps.append(Dummies(names, tables, [[part] for _, part in columns]))

    def _formula(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Lay out a formula's columns as a workflow does: two for a logical, and factors last."""
        columns = []
        for place, each in sorted(enumerate(self.fields), key=lambda k: bool(k[1].variable.levels)):
            if own.get(place):
                columns += [(_made(f"{each.name}FALSE"), (place, COMPLEMENT))]
                each = _made(f"{each.name}TRUE")
            columns.append((each, (place, 0)))
        self._design_columns(columns, [None] * len(self.fields))

    def _project(self, own: dict[int, Any], step: RecipeStep) -> None:
        """Each column has its centre, its scale and then its loadings."""
        if len(own) < len(step.learned):  # Its inputs were left out, as no component is used.
            return self._drop(own, step)
        table, places = np.array(list(own.values()), float), np.array(list(own))
        self._rescale({place: each[:2] for place, each in own.items()}, step)
        self.steps.append(Projection(len(self.fields), places, table[:, 2:]))
        names = numbered(step.options["prefix"], table[0, 2:].tolist())
        self.fields = [f for k, f in enumerate(self.fields) if k not in own] + [*map(_made, names)]
        return None


_BUILDERS = {
    **dict.fromkeys(REMOVERS, "_drop"),
    **dict.fromkeys(["center", "scale", "normalize"], "_rescale"),
    **dict.fromkeys(["impute_mean", "impute_median", "impute_mode", "unknown"], "_fill"),
    **dict.fromkeys(["other", "novel"], "_pool"),
    **{"integer": "_ordinal_encode", "indicate_na": "_indicate", "log": "_log", "dummy": "_dummy"},
    **{"pca": "_project", "formula": "_formula"},
}
"""The method of `Pipeline` for each kind of step that changes columns."""
