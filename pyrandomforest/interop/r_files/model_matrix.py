"""The columns of a caret or tidymodels forest, as R code that computes them from the variables.

They are planned and rescaled as in `train`. As code in its schema, they leave the result an
ordinary forest, which `saveRDS` can write for R again.
"""

import math
import typing
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data.formula.syntax import Node, deparse, quote_name
from pyrandomforest.interop.r_files.trees import split_points
from pyrandomforest.interop.r_files.values import Value, vector_node
from pyrandomforest.interop.r_files.wrappers import WrappedForest
from pyrandomforest.model.dummies import (
    MAX_ORDERED_LEVELS,
    Blas,
    Coding,
    Part,
    matrix_columns,
    polynomial_contrasts,
    polynomial_suffixes,
)
from pyrandomforest.model.steps import Rescale
from pyrandomforest.packages.caret.preprocessing import FIGURES, rescale_step
from pyrandomforest.storage.state import require

_MAX_CHARACTERS = 50_000_000
_ROUNDING = 1e-7
_WHOLE = -1
"""In a `Part`, the variable as it is. A workflow can keep a factor so."""


def _read_rescale(learned: Value, columns: Sequence[str]) -> Rescale:
    """Return caret's `preProcess` as a step that keeps the columns that it changes."""
    steps, figures = learned["method"], {name: np.full(len(columns), np.nan) for name in FIGURES}
    require(steps.kind == "VEC", "its preProcess does not list the columns")

    def add(step: str, figure: str, names: list[str], values: Floats) -> None:
        known, chosen = dict(zip(names, values, strict=True)), dict.fromkeys(steps[step].texts())
        lacking = [name for name in chosen if not np.isfinite(known.get(name, np.nan))]
        require(not lacking, f"its preProcess has no {figure} for {listing(lacking):.200}")
        figures[figure][:] = [known[name] if name in chosen else np.nan for name in columns]

    for step, figure in (("center", "mean"), ("scale", "std"), ("medianImpute", "median")):
        if len(steps[step]):
            names = learned[figure].names()
            add(step, figure, names, learned[figure].numbers(len(names)))
    if len(steps["range"]):
        names = learned["ranges"].dimnames(1)
        low, high = learned["ranges"].numbers(2, len(names))
        add("range", "low", names, low)
        add("range", "high", names, high)
    bounds = learned["rangeBounds"]
    return rescale_step(figures, bounds.numbers(2).tolist() if bounds else (0.0, 1.0))


def _read_loadings(learned: Value | None, columns: Sequence[str]) -> dict[int, list[float]]:
    """Return the loadings of each of the columns that is one of caret's principal components."""
    if not (learned and (rotation := learned["rotation"])):
        return {}
    names = rotation.dimnames(1)
    table = rotation.numbers(len(rotation.dimnames(0)), len(names))
    require(np.isfinite(table).all(), "its preProcess has a loading that is not finite")
    return {k: table[:, names.index(n)].tolist() for k, n in enumerate(columns) if n in names}


def _rescaled(code: str, shift: float, divisor: float, offset: float, fill: float) -> str:
    """Return the code for a column after a `Rescale`, given that for it before."""
    scaled = f"(({code}) - ({shift!r})) / ({divisor!r}) + ({offset!r})"
    return scaled if math.isnan(fill) else f"ifelse(is.na({scaled}), {fill!r}, {scaled})"


def contrasts_of_fit(name: str, n_levels: int, thresholds: Mapping[int, Floats]) -> Floats:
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

    def __init__(
        self, model: WrappedForest, classes: Mapping[str, str], columns: Sequence[str]
    ) -> None:
        assert model.contrasts is not None
        self._model, self._contrasts, self._classes = model, model.contrasts, classes
        self._levels = {
            name: model.levels[name].strings() for name in classes if name in model.levels
        }
        self._levels |= {n: ["FALSE", "TRUE"] for n, kind in classes.items() if kind == "logical"}
        self._loadings = _read_loadings(model.preprocessing, columns)
        projected = model.preprocessing["rotation"].dimnames(0) if model.preprocessing else []
        self._projected = range(len(columns), len(columns) + len(projected))
        # The columns that go into the components stand after the forest's own.
        columns = [
            *(projected[0] if k in self._loadings else n for k, n in enumerate(columns)),
            *projected,
        ]
        self._names = list(classes if model.terms else columns)
        known = {name: [(place, _WHOLE)] for place, name in enumerate(self._names)}
        known |= self._candidates() if model.terms else {}
        for name in columns:
            require(
                name in known,
                f"its column {name!r:.80} is not a dummy or a contrast that is known here. To make "
                "the columns yourself, ask for the forest alone: name='finalModel' for caret",
            )
        self._parts = [known[name] for name in columns]
        self._rescales: dict[int, list[float]] = {}
        if model.preprocessing:
            step = _read_rescale(model.preprocessing, columns)
            figures = np.column_stack([step.shift, step.divisor, step.offset, step.fill])
            self._rescales = dict(zip(step.kept.tolist(), figures.tolist(), strict=True))
        self._tables: dict[str, Floats] = {}
        self._checked: set[str] = set()  # The factors whose levels some code has listed.
        self._characters_left = _MAX_CHARACTERS

    def _coding(self, name: str, label: str) -> Coding:
        if name not in self._levels:
            return Coding(label)
        levels = ["NA" if level is None else level for level in self._levels[name]]
        given, usual = self._contrasts[name], "contr.treatment"
        if given and given.kind != "STR":  # A matrix.
            numbers = [str(k + 1) for k in range(len(given) // max(len(levels), 1))]
            return Coding.of_factor(label, levels, given.dimnames(1) or numbers)
        default = "contr.poly" if self._classes[name] == "ordered" else usual
        kind = "".join(given.keywords()) or default
        suffixes = {usual: None, "contr.poly": polynomial_suffixes(len(levels))}.get(kind, [])
        coding = Coding.of_factor(label, levels, suffixes)
        return coding._replace(reduced=coding.full) if kind == "contr.SAS" else coding

    def _candidates(self) -> dict[str, list[Part]]:
        """Return every column that the terms can give. Of two with one name, the later holds."""
        terms, names = self._model.terms, self._names
        factors = terms.attribute("factors")
        labels = factors.dimnames(0)
        require(len(labels) == len(names), "terms lacks its table of factors")
        table = factors.numbers(len(names), len(factors) // len(names))
        planned = (
            [(place, all_full or term[place] == 2) for place in np.flatnonzero(term).tolist()]
            # Without an intercept, R gives the first factor a column for every level.
            for all_full in (True, False)[terms.attribute("intercept").integer() :]
            for term in table.T
        )
        whole = {label: [(place, _WHOLE)] for place, label in enumerate(labels)}
        return whole | dict(matrix_columns(list(map(self._coding, names, labels)), planned))

    def _table(self, place: int) -> Floats:
        """Return a factor's contrasts, `(n_levels, n_contrasts)`."""
        name = self._names[place]
        n_levels, given = len(self._levels[name]), self._contrasts[name]
        if given and given.kind != "STR":
            return given.numbers(n_levels, len(given) // n_levels)
        require(
            n_levels <= MAX_ORDERED_LEVELS,
            f"the ordered factor {name!r} has more than {MAX_ORDERED_LEVELS} levels",
        )
        thresholds = {
            k - n_levels: split_points(self._model.forest["forest"], column)
            for column, ((own, k), *others) in enumerate(self._parts)
            if own == place and k >= n_levels and not others and column not in self._rescales
        }
        return contrasts_of_fit(name, n_levels, thresholds)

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
            labels = deparse(vector_node(known))
            test = f"(as.numeric({code}, levels = {labels}) == {known.index(label) + 1})"
        return test if len(known) == len(levels) else f"(!is.na({code}) & {test})"

    def _is_whole(self, part: Part) -> bool:
        return part[1] == _WHOLE or self._names[part[0]] not in self._levels

    def _part_code(self, part: Part, code: str) -> str:
        if self._is_whole(part):
            return code
        (place, k), name = part, self._names[part[0]]
        if k < (n_levels := len(self._levels[name])):
            return self._indicator(name, code, k)
        if name not in self._tables:
            self._tables[name] = self._table(place)
        values = enumerate(self._tables[name][:, k - n_levels].tolist())
        return f"({' + '.join(f'{self._indicator(name, code, j)} * ({v!r})' for j, v in values)})"

    def variable(self, column: int) -> str | None:
        """Return the variable that a column is, or None if it is computed."""
        first, *others = self._parts[column]
        is_computed = others or column in self._rescales or column in self._loadings
        return self._names[first[0]] if self._is_whole(first) and not is_computed else None

    def expression(self, column: int, code_of: Callable[..., str]) -> str:
        """Return the code for a column, given that for each variable."""
        if column in self._loadings:
            pairs = zip(self._projected, self._loadings[column], strict=True)
            return " + ".join(f"({self.expression(k, code_of)}) * ({w!r})" for k, w in pairs)
        code_of, parts = code_of if self._model.terms else quote_name, self._parts[column]
        text = " * ".join(self._part_code(part, code_of(self._names[part[0]])) for part in parts)
        if column in self._rescales:
            text = _rescaled(text, *self._rescales[column])
        self._characters_left -= len(text)
        require(self._characters_left >= 0, "the formula is too long")
        return text
