"""R's model matrix, which turns a formula's factors and interactions into numeric columns.

A tree can split two values that differ in the last bit, so this rounds as R does. The contrasts
come from a QR decomposition of the levels' powers, by Householder reflections in LINPACK's form
(Dongarra et al. 1979). R leaves the arithmetic to its BLAS, and each BLAS rounds in its own way.
Here the rounding is spelled out.
"""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.resources import require_memory
from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.data.design import Design, compute
from pyrandomforest.data.formula.syntax import Node, names_in, parse_formula
from pyrandomforest.data.formula.terms import has_intercept, model_terms
from pyrandomforest.model.steps import Step
from pyrandomforest.rbase.arithmetic import r_sum
from pyrandomforest.storage.state import State, require

Blas = Literal["avx2", "avx512", "reference"]
"""Whose rounding to follow: OpenBLAS on two kinds of CPU, or the BLAS that comes with R."""

MAX_ORDERED_LEVELS = 22
"""Beyond this, doubles cannot tell the highest powers apart, and R's contrasts are noise."""


def _multiply_add(a: float, b: float, c: float, fused: bool) -> float:
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if fused else a * b + c


def _dot(a: Floats, b: Floats, blas: Blas) -> float:
    total, first_fused = 0.0, len(a) // 4 * 4 if blas == "avx512" else len(a)
    for place, (x, y) in enumerate(zip(a.tolist(), b.tolist(), strict=True)):
        total = _multiply_add(x, y, total, place >= first_fused)
    return total


def _norm(vector: Floats, blas: Blas) -> float:
    if blas == "reference":
        return math.sqrt(_dot(vector, vector, blas))
    squares = sum(Fraction(value) ** 2 for value in vector.tolist())
    return math.isqrt(int(squares * 4**200)) / 2**200  # Rounded once, at the end.


def _reflect(reflector: Floats, vector: Floats, blas: Blas) -> None:
    tail = vector[-len(reflector) :]
    scale = -_dot(reflector, tail, blas) / reflector[0]
    pairs = zip(reflector.tolist(), tail.tolist(), strict=True)
    tail[:] = [_multiply_add(scale, x, y, blas == "avx512") for x, y in pairs]


def polynomial_contrasts(n_levels: int, blas: Blas = "avx2") -> Floats:
    """Return R's `contr.poly(n_levels)`, of shape (n_levels, n_levels - 1)."""
    scores = [Fraction(2 * place - n_levels + 1, 2) for place in range(n_levels)]
    powers = np.array([[float(score**degree) for score in scores] for degree in range(n_levels)])
    reflectors = []
    for degree, power in enumerate(powers[:-1]):
        length = math.copysign(_norm(power[degree:], blas), power[degree] or 1)
        reflectors.append(power[degree:] * (1 / length))
        reflectors[-1][0] += 1
        power[degree] = -length
        for higher in powers[degree + 1 :]:
            _reflect(reflectors[-1], higher, blas)
    contrasts = np.diag(powers.diagonal())[1:]
    for contrast in contrasts:
        for reflector in reversed(reflectors):
            _reflect(reflector, contrast, blas)
        contrast /= math.sqrt(r_sum(contrast * contrast))
    return contrasts.T


def polynomial_suffixes(n_levels: int) -> list[str]:
    """Return what R adds to a factor's name for each of its contrasts."""
    return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, n_levels))][: n_levels - 1]


_MAX_COLUMNS = 1_000_000
COMPLEMENT = 1
"""The second column of a logical variable, which is 1 where it is false."""

Part = tuple[int, int]
"""A predictor's position, and one of its columns."""


class Style(NamedTuple):
    """How `dummyVars` departs from the matrix that `train` makes."""

    every_level: bool = False
    true_suffix: str = ""
    separator: str = ""
    levels_only: bool = False


class _Coding:
    """A variable's columns by their suffixes: its contrasts, or a column for every level."""

    def __init__(self, variable: Variable, is_text: bool, is_logical: bool, style: Style) -> None:
        self.variable, self.style, self.is_logical = variable, style, is_logical
        self.is_factor = bool(variable.levels) and not is_text and variable.expression is None
        # R makes text a factor only after choosing the rows.
        skipped = set(variable.absent if is_text else ())
        self.used = [p for p, level in enumerate(variable.levels) if level not in skipped]
        self.table: Floats | None = np.empty((len(variable.levels), 0)) if self.used else None
        self._made: dict[bool, list[tuple[str, int]]] = {}

    def columns(self, full: bool) -> list[tuple[str, int]]:
        """Return suffixes and positions in `table`, to which any new columns are added."""
        full = full or (self.style.every_level and self.variable.kind != "ordered")
        if self.table is None:
            if self.is_logical and full:
                return [("FALSE", COMPLEMENT), ("TRUE", 0)]
            return [(self.style.true_suffix * self.is_logical, 0)]
        if full not in self._made:
            suffixes, values = self._levels_by_columns(full)
            self._made[full] = list(zip(suffixes, itertools.count(self.table.shape[1])))
            self.table = np.hstack([self.table, values])
        return self._made[full]

    def _levels_by_columns(self, full: bool) -> tuple[list[str], Floats]:
        variable, count = self.variable, len(self.variable.levels)
        if full or variable.kind == "factor":
            places = self.used[not full :]
            return [str(variable.levels[place]) for place in places], np.eye(count)[:, places]
        if count > MAX_ORDERED_LEVELS:
            raise ValueError(
                f"The ordered factor {variable.name!r} has {count:,} levels; the limit for a "
                f"formula's polynomial contrasts is {MAX_ORDERED_LEVELS}. Use train(x, y), which "
                "keeps factors."
            )
        return polynomial_suffixes(count), polynomial_contrasts(count)

    def name(self, suffix: str, alone: bool) -> str:
        if not (alone and self.is_factor and suffix in map(str, self.variable.levels)):
            return f"{self.variable.name}{suffix}"
        if self.style.levels_only:
            return suffix
        return f"{self.variable.name}{self.style.separator}{suffix}"


def _logical_names(design: Design) -> set[Label]:
    def is_logical(name: Label, each: int | Node) -> bool:
        node = Node("name", value=str(name)) if isinstance(each, int) else each
        return compute(node, design.sources).column.kind == "logical"

    pairs = zip(design.names, design.predictors, strict=True)
    return {name for name, each in pairs if is_logical(name, each)}


def _terms(design: Design, schema: Schema) -> tuple[list[list[int]], bool]:
    """Return each term's predictors by position, and whether there is an intercept."""
    assert schema.formula is not None
    left, right = parse_formula(schema.formula)
    on_left = set(names_in(left)) if left else set()
    places = {str(name): place for place, name in enumerate(schema.names)}
    dot = [name for name in map(str, design.sources.names) if name not in on_left]
    terms = [term for term in model_terms(right, dot) if set(term) <= places.keys()]
    return [[places[name] for name in term] for term in terms], has_intercept(right)


def _full_codings(
    terms: list[list[int]], discrete: list[bool], intercept: bool
) -> Iterator[list[bool]]:
    """Say which of each term's variables get a column for every level.

    A factor does if no earlier term holds the rest of its term. So does the first factor of a
    formula that has no intercept.
    """
    earlier: dict[int, list[set[int]]] = {}
    for term in terms:
        full = []
        for place in term:
            rest = set(term) - {place}
            covered = not rest or any(rest <= each for each in earlier.get(min(rest), ()))
            full.append(not covered or (discrete[place] and not intercept))
            intercept = intercept or discrete[place]
        for place in term:
            earlier.setdefault(place, []).append(set(term))
        yield full


def _distinct(wanted: list[str], plain: set[str]) -> list[str]:
    """Add .1, .2 and so on to a dummy's name that is taken, as x1's level 1 is by x11."""
    taken, names = set(plain), []
    for stem in wanted:
        name, copies = stem, 0
        while name in taken:
            copies += 1
            name = f"{stem}.{copies}"
        taken.add(name)
        names.append(name)
    return names


@dataclass(frozen=True, eq=False)
class Dummies(Step):
    """The columns' names, and for each factor the table of its levels by its columns."""

    names: list[str]
    codings: list[Floats | None]
    products: list[list[Part]] | None = None
    """What each column is the product of. None stands for every predictor's columns in turn."""

    @classmethod
    def of(
        cls, design: Design, schema: Schema, text: Collection[Label], style: Style | None = None
    ) -> "Dummies":
        """Plan the columns. `text` names the predictors that arrived as text."""
        terms, intercept = _terms(design, schema)
        is_sum = style is None and intercept and all(len(term) == 1 for term in terms)
        logical = set() if is_sum else _logical_names(design)
        codings = [
            _Coding(each, each.name in text, each.name in logical, style or Style())
            for each in schema.predictors
        ]
        discrete = [each.is_logical or each.table is not None for each in codings]
        stems: list[tuple[str, bool]] = []
        products: list[list[Part]] = []
        for term, fulls in zip(terms, _full_codings(terms, discrete, intercept), strict=True):
            choices = [
                [(codings[p].name(suffix, len(term) == 1), (p, k)) for suffix, k in columns]
                for p, columns in zip(
                    term, map(_Coding.columns, [codings[p] for p in term], fulls), strict=True
                )
            ]
            if len(stems) + math.prod(map(len, choices)) > _MAX_COLUMNS:
                raise ValueError(f"The formula makes more than {_MAX_COLUMNS:,} columns.")
            for chosen in itertools.product(*choices[::-1]):  # The first variable runs fastest.
                stem = ":".join(name for name, _ in chosen[::-1])
                stems.append((stem, stem == str(schema.predictors[term[0]].name)))
                products.append([part for _, part in chosen[::-1]])
        if not stems:
            raise ValueError("Every predictor is a factor with one level, so there is no column.")
        plain = {stem for stem, is_plain in stems if is_plain}
        made = iter(_distinct([stem for stem, is_plain in stems if not is_plain], plain))
        names = [stem if is_plain else next(made) for stem, is_plain in stems]
        return cls(names, [each.table for each in codings], products)

    @property
    def parts(self) -> list[list[Part]]:
        """What each column is the product of."""
        widths = (1 if table is None else table.shape[1] for table in self.codings)
        return self.products or [[(p, k)] for p, width in enumerate(widths) for k in range(width)]

    def apply(self, x: Floats) -> Floats:
        """Turn encoded predictors into `(n_columns, n_rows)`. Missing values stay missing."""
        require_memory(
            24 * x.shape[1] * len(self.names),
            f"{x.shape[1]:,} rows of {len(self.names):,} columns, one for each level,",
            "Use train(x, y), which keeps factors.",
        )
        columns = np.ones((len(self.names), x.shape[1]))
        for column, parts in zip(columns, self.parts, strict=True):
            for place, k in parts:
                if (table := self.codings[place]) is None:
                    column *= 1 - x[place] if k == COMPLEMENT else x[place]
                else:
                    column *= np.append(np.nan, table[:, k])[np.fmax(x[place], 0).astype(np.intp)]
        return columns

    def sources(self) -> list[list[int]]:
        return [[place for place, _ in parts] for parts in self.parts]

    def expand(self, x: Floats, index: pd.Index) -> pd.DataFrame:
        """Return those columns as a table."""
        return pd.DataFrame(self.apply(x).T, index, self.names, copy=False)

    def write(self, state: State) -> None:
        """Store the contrasts too, since the trees split on their very bits."""
        state.put("dummies", self.names)
        state.put("dummies.sizes", np.array(list(map(len, self.parts)), np.int64))
        state.put("dummies.parts", np.concatenate(self.parts, dtype=np.int64))
        for place, table in enumerate(self.codings):
            state.put(f"dummies.{place}", table)

    @classmethod
    def read(cls, state: State, schema: Schema) -> "Dummies":
        codings = [
            state.array(f"dummies.{place}", np.float64, len(variable.levels), None, within=(-1, 1))
            if variable.levels
            else None
            for place, variable in enumerate(schema.predictors)
        ]
        names = list(map(str, state.value("dummies", list)))
        sizes = state.array("dummies.sizes", np.int64, len(names), within=(1, len(codings)))
        parts = state.array("dummies.parts", np.int64, sizes.sum(), 2, within=(0, math.inf))
        widths = [1 + COMPLEMENT if table is None else table.shape[1] for table in codings]
        known = all(place < len(widths) and k < widths[place] for place, k in parts)
        require(names and known, "dummies does not match the predictors")
        groups = np.split(parts, np.cumsum(sizes)[:-1])
        return cls(names, codings, [[(p, k) for p, k in each.tolist()] for each in groups])
