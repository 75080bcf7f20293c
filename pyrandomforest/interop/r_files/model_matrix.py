"""The columns of R's model matrix, as expressions of the variables that they were made from."""

import itertools
import math
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import warn
from pyrandomforest.data.formula.syntax import Node, deparse, quote_name
from pyrandomforest.interop.r_files.caret_steps import Steps
from pyrandomforest.interop.r_files.models import Model
from pyrandomforest.interop.r_files.values import Value
from pyrandomforest.model.dummies import (
    MAX_ORDERED_LEVELS,
    Blas,
    polynomial_contrasts,
    polynomial_suffixes,
)
from pyrandomforest.storage.state import require

_MAX_CANDIDATES = 1_000_000
_MAX_CHARACTERS = 50_000_000
_ROUNDING = 1e-7


class Part(NamedTuple):
    """A variable's share in a column: itself, one level's 0/1 indicator, or a contrast."""

    variable: str
    level: int | None = None
    contrast: int | None = None
    preprocessed: str | None = None
    """The column's name, in its first part, if caret's `preProcess` changes it."""


def _thresholds(forest: Value, column: int) -> Floats:
    if not forest:
        return np.empty(0)
    if trees := forest["split.varIDs"].items():  # ranger's
        lefts = [children.items()[0] for children in forest["child.nodeIDs"].items()]
        columns, left, values = (
            np.concatenate([tree.numbers() for tree in part])
            for part in (trees, lefts, forest["split.values"].items())
        )
        return np.unique(values[(columns == column) & (left > 0)])
    splits = (forest["bestvar"].numbers() == column + 1) & (forest["nodestatus"].numbers() != -1)
    return np.unique(forest["xbestsplit"].numbers(len(splits))[splits])


def _contrasts_of_fit(name: str, n_levels: int, thresholds: Mapping[int, Floats]) -> Floats:
    """Return the polynomial contrasts as the machine that fitted the forest had them.

    The file lacks them, and their last bits decide some splits. But each threshold is the midpoint
    of two of them, which tells whose they were.
    """

    def unexplained(table: Floats) -> int:
        return sum(
            np.isin(splits, np.add.outer(table[:, k], table[:, k]) / 2, invert=True).sum()
            for k, splits in thresholds.items()
        )

    table = min((polynomial_contrasts(n_levels, b) for b in typing.get_args(Blas)), key=unexplained)
    distances = (np.abs(np.subtract.outer(splits, table[:, k])) for k, splits in thresholds.items())
    if unexplained(table) and any((distance < _ROUNDING).any() for distance in distances):
        warn(
            f"Some splits on the ordered factor {name!r} rest on how the machine that fitted them "
            "rounded its contrasts, so a few trees may vote otherwise than there. In R, "
            "train(x, y) needs no contrasts."
        )
    return table


class ModelMatrix:
    """Explains a forest's columns by their names, such as `gq`, `size.L` and `a:flagTRUE`."""

    def __init__(self, model: Model, classes: Mapping[str, str], columns: Sequence[str]) -> None:
        assert model.contrasts is not None
        self._model, self._contrasts, self._classes = model, model.contrasts, classes
        self._levels = {
            name: model.levels[name].strings() for name in classes if name in model.levels
        }
        self._levels |= {n: ["FALSE", "TRUE"] for n, kind in classes.items() if kind == "logical"}
        self._steps = Steps(model.preprocessing) if model.preprocessing else None
        known = dict(self._candidates()) if model.terms else {n: (Part(n),) for n in columns}
        for name in columns:
            require(
                name in known,
                f"its column {name!r:.80} is not a dummy or a contrast that is known here. To make "
                "the columns yourself, ask for the forest alone: name='finalModel' for caret",
            )
        self.parts = [known[name] for name in columns]
        for place, (name, (first, *others)) in enumerate(zip(columns, self.parts, strict=True)):
            if self._steps and self._steps.changes(name):
                self.parts[place] = (first._replace(preprocessed=name), *others)
        self._tables: dict[str, Floats] = {}
        self._checked: set[str] = set()
        self._characters_left = _MAX_CHARACTERS

    def _coding(self, name: str) -> Value | str:
        given = self._contrasts[name]
        if not given:
            return "contr.poly" if self._classes[name] == "ordered" else "contr.treatment"
        return "".join(given.keywords()) or given

    def _columns(self, name: str, full: bool) -> dict[str, Part]:
        """Return a variable's columns by their suffixes. A `full` coding has one for each level."""
        if name not in self._levels:
            return {"": Part(name)}
        levels, coding = self._levels[name], self._coding(name)
        if full or coding in ("contr.treatment", "contr.SAS"):
            places = range(int(not full and coding == "contr.treatment"), len(levels))
            texts = ["NA" if label is None else label for label in levels]
            return {texts[place]: Part(name, level=place) for place in places}
        suffixes = []
        if isinstance(coding, Value):
            count = len(coding) // max(len(levels), 1)
            suffixes = coding.dimnames(1) or [str(k + 1) for k in range(count)]
        elif coding == "contr.poly":
            suffixes = polynomial_suffixes(len(levels))
        return {suffix: Part(name, contrast=k) for k, suffix in enumerate(suffixes)}

    def _candidates(self) -> Iterator[tuple[str, tuple[Part, ...]]]:
        """Yield every column that the terms can give. Of two with one name, the later holds."""
        terms, names = self._model.terms, list(self._classes)
        factors = terms.attribute("factors")
        labels = factors.dimnames(0)
        require(len(labels) == len(names), "terms lacks its table of factors")
        for name, label in zip(names, labels, strict=True):  # A workflow keeps factors whole.
            yield from ((spelling, (Part(name),)) for spelling in (name, label))
        table, left = factors.numbers(len(names), len(factors) // len(names)), _MAX_CANDIDATES
        # Without an intercept, R gives the first factor a column for every level.
        for all_full in (True, False)[terms.attribute("intercept").count() :]:
            for term in table.T:
                columns = [
                    [
                        (labels[v] + suffix, part)
                        for suffix, part in self._columns(
                            names[v], all_full or term[v] == 2
                        ).items()
                    ]
                    for v in np.flatnonzero(term)
                ]
                left -= math.prod(map(len, columns))
                require(left >= 0, "the formula has too many columns")
                for chosen in itertools.product(*columns):
                    yield ":".join(text for text, _ in chosen), tuple(part for _, part in chosen)

    def _table(self, name: str) -> Floats:
        """Return a factor's contrasts, of shape (n_levels, n_contrasts)."""
        n_levels, coding = len(self._levels[name]), self._coding(name)
        if isinstance(coding, Value):
            return coding.numbers(n_levels, len(coding) // n_levels)
        require(
            n_levels <= MAX_ORDERED_LEVELS,
            f"the ordered factor {name!r} has more than {MAX_ORDERED_LEVELS} levels",
        )
        thresholds = {
            part.contrast: _thresholds(self._model.forest["forest"], column)
            for column, (part, *others) in enumerate(self.parts)
            if part.variable == name and part.contrast is not None
            if not others and part.preprocessed is None
        }
        return _contrasts_of_fit(name, n_levels, thresholds)

    def _indicator(self, name: str, code: str, level: int) -> str:
        """Return the code for a level's 0/1 column. After `addNA`, a missing label is a level."""
        levels = self._levels[name]
        if (label := levels[level]) is None:
            return f"is.na({code})"
        known = [each for each in levels if each is not None]
        if name in self._checked:
            test = f"({code} == {deparse(Node('constant', value=label))})"
        else:  # A factor's first indicator lists its levels, so that an unknown one is an error.
            self._checked.add(name)
            labels = Node("call", tuple(Node("constant", value=each) for each in known), "c")
            test = f"(as.numeric({code}, levels = {deparse(labels)}) == {known.index(label) + 1})"
        return test if len(known) == len(levels) else f"(!is.na({code}) & {test})"

    def _part_code(self, part: Part, code: str) -> str:
        name = part.variable
        if part.level is not None:
            return self._indicator(name, code, part.level)
        if part.contrast is None:
            return code
        if name not in self._tables:
            self._tables[name] = self._table(name)
        values = enumerate(self._tables[name][:, part.contrast].tolist())
        return f"({' + '.join(f'{self._indicator(name, code, k)} * ({v!r})' for k, v in values)})"

    def expression(self, parts: Sequence[Part], code_of: Callable[..., str]) -> str:
        """Return the code for a column, given that for each variable."""
        code_of = code_of if self._model.terms else quote_name
        text = " * ".join(self._part_code(part, code_of(part.variable)) for part in parts)
        if self._steps and parts[0].preprocessed is not None:
            text = self._steps.applied(parts[0].preprocessed, text)
        self._characters_left -= len(text)
        require(self._characters_left >= 0, "the formula is too long")
        return text
