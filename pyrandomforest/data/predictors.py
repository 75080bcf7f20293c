"""The matrix of training predictors, while it is being built."""

from dataclasses import replace

import numpy as np

from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest.data.columns.column import Column, as_numbers, read_column
from pyrandomforest.data.columns.labels import EXACT_INTEGERS, MAX_LEVELS, Label
from pyrandomforest.data.columns.missing import rough_value
from pyrandomforest.data.columns.tables import copy_numbers, plain_numbers
from pyrandomforest.data.columns.text import TextFaults
from pyrandomforest.data.design import Computed, Design, compute
from pyrandomforest.data.formula.syntax import Node
from pyrandomforest.data.term_inputs import reads_labels
from pyrandomforest.data.variables import Variable, describe


class Predictors:
    """Builds `x`, `(n_predictors, n_rows)`. Plain numeric columns are copied many at a time."""

    def __init__(self, design: Design) -> None:
        self.design, self.names = design, design.names
        # The predictors that are not plain numbers, by their row of x, which holds their values.
        self.others: dict[int, Computed] = {
            j: compute(each, design.sources)
            for j, each in enumerate(design.predictors)
            if isinstance(each, Node)
        }
        for name in design.sources.inputs.keys() & set(self.names):
            design.sources.row_value(Node("name", value=name), False)  # Is `a` the same as `df$a`?
        self.text_columns: tuple[Label, ...] = ()
        self.x = np.empty((0, 0))
        self.fills: list[float] = []

    def read_rows(self, rows: Longs | None, count: int) -> None:
        design, frame = self.design, self.design.sources.frame
        self.x = np.zeros((len(self.names), count if rows is None else len(rows)))
        places = {j: p for j, p in enumerate(design.predictors) if isinstance(p, int)}
        unread = set(self.others)
        if frame is not None:
            plain = plain_numbers(frame)
            copy_numbers(frame, {j: p for j, p in places.items() if plain[p]}, self.x, rows)
            unread.update(j for j, place in places.items() if not plain[place])
            if integers := [j for j, p in places.items() if plain[p] in ("i", "u")]:
                unread.update(np.compress(self.largest()[integers] >= EXACT_INTEGERS, integers))
        faults = TextFaults()
        for j in sorted(map(int, unread)):
            each = self.others.get(j) or self.read(j)
            faults.inspect(each.name, each.column)
            self.text_columns += (each.name,) * (each.column.kind == "text")
            self.store(j, each._replace(column=each.column.take(rows)))
        if design.response:
            faults.inspect(design.response.name, design.response.column)
        for each in filter(None, [design.response, *self.others.values()]):
            for name, *_ in each.inputs:
                if reads_labels(str(each.expression), name):
                    faults.inspect_spelling(name, design.sources.inputs[name])
        faults.refuse()

    def read(self, j: int) -> Computed:
        frame, name = self.design.sources.frame, self.names[j]
        assert frame is not None
        series = frame.iloc[:, self.design.predictors[j]]
        return Computed(name, read_column(series, f"Column {name!r}"))

    def store(self, j: int, each: Computed) -> None:
        column = as_numbers(each.column, f"Column {each.name!r}", exact=True)
        self.x[j] = column.values
        self.others[j] = each._replace(column=column._replace(values=np.empty(0)))

    def column(self, j: int) -> Column:
        if j in self.others:
            return self.others[j].column._replace(values=self.x[j])
        return Column(self.x[j])

    def largest(self) -> Floats:
        """Return each predictor's largest absolute value, or NaN if any is missing."""
        return np.maximum(self.x.max(axis=1), -self.x.min(axis=1))

    def incomplete(self) -> list[int]:
        return np.flatnonzero(np.isnan(self.x.max(axis=1))).tolist()

    def compute_again(self, rows: Longs | None, fill: bool) -> None:
        """Let expressions take their levels, breaks and centres from the rows that remain."""
        design, sources = self.design, self.design.sources
        filled = set(map(str, self.names)) if fill else None
        whole = sources.inputs
        sources.inputs = {name: column.take(rows) for name, column in whole.items()}
        for j, each in enumerate(design.predictors):
            if isinstance(each, Node):
                self.store(j, compute(each, sources, filled))
        sources.inputs = whole

    def fill(self) -> None:
        """Fill as `na_roughfix` does. Complete columns get a fill too, for new rows."""
        frame = self.design.sources.frame
        plain = [] if frame is None else plain_numbers(frame)
        for j, each in enumerate(self.design.predictors):
            column = self.column(j)
            if isinstance(each, int) and plain[each] == "b":
                column = column._replace(kind="logical")
            self.fills.append(rough_value(column, self.names[j]))
            self.x[j, np.isnan(self.x[j])] = self.fills[j]

    def variables(self) -> tuple[Variable, ...]:
        variables = list(map(Variable, self.names))
        for j, each in self.others.items():
            variable = describe(each.name, self.column(j), each.expression, each.inputs)
            variables[j] = variable
            if variable.kind == "factor" and len(variable.levels) > MAX_LEVELS:
                raise ValueError(
                    f"Column {each.name!r} has {len(variable.levels):,} levels, of which "
                    f"{len(variable.absent):,} are unused; the limit is {MAX_LEVELS:,}. "
                    "Drop unused ones with factor(column), merge rare ones, or leave it out."
                )
        for j, fill in enumerate(self.fills):
            variables[j] = replace(variables[j], fill=fill)
        return tuple(variables)
