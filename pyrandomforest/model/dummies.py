"""`Dummies`, the step that makes R's model matrix.

A tree can split two values that differ in the last bit, so this rounds as R does. The contrasts of
an ordered factor come from a QR decomposition of the levels' powers, by Householder reflections in
LINPACK's form (Dongarra et al. 1979). R leaves that arithmetic to its BLAS, and each BLAS rounds in
its own way, so here the rounding is spelled out.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from pyrandomforest.storage.records import COUNT, Array, List, Record
from pyrandomforest.storage.state import State, require

Blas = Literal["avx2", "avx512", "reference"]
"""Whose rounding to follow: OpenBLAS on two kinds of CPU, or the BLAS that comes with R.

A fit here uses the first. A forest in R's file needs the one that it was fitted with.
"""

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


class Coding(NamedTuple):
    """The columns that one variable can give, each as a suffix and a position in its table."""

    name: str
    full: Sequence[tuple[str, int]] = (("", 0),)
    """A factor's 0/1 column for every level. By default, a number's one column."""
    reduced: Sequence[tuple[str, int]] = (("", 0),)
    """Its contrasts, which a term takes if the matrix has their sum already."""

    @classmethod
    def of_factor(cls, name: str, levels: list[str], contrasts: list[str] | None) -> "Coding":
        """Number the levels and then the contrasts. None stands for all levels but the first."""
        full = list(zip(levels, itertools.count()))
        own = list(zip(contrasts or (), itertools.count(len(levels))))
        return cls(name, full, full[1:] if contrasts is None else own)


Term = list[tuple[int, bool]]
"""The position of each variable of a term, and whether it gets a column for every level."""


def matrix_columns(
    codings: list[Coding], terms: Iterable[Term]
) -> Iterator[tuple[str, list[Part]]]:
    """Yield the name of each column of a model matrix, and what it is the product of."""
    count = 0
    for term in terms:
        choices = [
            [
                (codings[place].name + suffix, (place, k))
                for suffix, k in (codings[place].full if full else codings[place].reduced)
            ]
            for place, full in term
        ]
        count += math.prod(map(len, choices))
        if count > _MAX_COLUMNS:
            raise ValueError(f"The formula makes more than {_MAX_COLUMNS:,} columns.")
        for chosen in itertools.product(*choices[::-1]):  # The first variable runs fastest.
            yield ":".join(name for name, _ in chosen[::-1]), [part for _, part in chosen[::-1]]


def _coded(
    variable: Variable, is_text: bool, is_logical: bool, style: Style
) -> tuple[Coding, Floats | None]:
    """Return a predictor's coding and, for a factor, the table of its levels by those columns."""
    name, count, table = str(variable.name), len(variable.levels), None
    if count:
        # R makes text a factor only after choosing the rows.
        skipped = set(variable.absent if is_text else ())
        used = [place for place, level in enumerate(variable.levels) if level not in skipped]
        table, contrasts = np.eye(count)[:, used], None
        if variable.kind == "ordered" and count <= MAX_ORDERED_LEVELS:
            table = np.hstack([table, polynomial_contrasts(count)])
            contrasts = polynomial_suffixes(count)
        coding = Coding.of_factor(name, [str(variable.levels[k]) for k in used], contrasts)
    elif is_logical:
        coding = Coding(name, [("FALSE", COMPLEMENT), ("TRUE", 0)], [(style.true_suffix, 0)])
    else:
        coding = Coding(name)
    if style.every_level and variable.kind != "ordered":
        coding = coding._replace(reduced=coding.full)
    return coding, table


def _refuse_wide_contrasts(terms: list[Term], schema: Schema) -> None:
    for variable in (schema.predictors[p] for term in terms for p, full in term if not full):
        if variable.kind == "ordered" and (count := len(variable.levels)) > MAX_ORDERED_LEVELS:
            raise ValueError(
                f"The ordered factor {variable.name!r} has {count:,} levels; the limit for a "
                f"formula's polynomial contrasts is {MAX_ORDERED_LEVELS}. Use train(x, y), which "
                "keeps factors."
            )


def logical_names(design: Design) -> set[Label]:
    """Name the predictors that hold True and False."""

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


def _full_codings(terms: list[list[int]], discrete: list[bool], intercept: bool) -> Iterator[Term]:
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
        yield list(zip(term, full, strict=True))


def _distinct(stems: list[tuple[str, bool]]) -> list[str]:
    """Add .1, .2 and so on to a dummy's name that is taken, as x1's level 1 is by x11.

    Each stem comes with whether it is a predictor's own name, which never changes.
    """
    taken, names = {stem for stem, is_plain in stems if is_plain}, []
    for stem, is_plain in stems:
        name, copies = stem, 0
        while name in taken and not is_plain:
            copies += 1
            name = f"{stem}.{copies}"
        taken.add(name)
        names.append(name)
    return names


@dataclass(frozen=True, eq=False)
class Dummies(Step):
    """Turns predictors into the numeric columns of R's model matrix."""

    names: list[str]
    codings: list[Floats | None]
    """Each factor's table, `(n_levels, n_columns)`, and None for any other predictor."""
    products: list[list[Part]] | None = None
    """What each column is the product of. None stands for every predictor's columns in turn."""

    @classmethod
    def of(
        cls, design: Design, schema: Schema, text: Collection[Label], style: Style | None = None
    ) -> "Dummies":
        """Plan the columns. `text` names the predictors that arrived as text."""
        terms, intercept = _terms(design, schema)
        is_sum = style is None and intercept and all(len(term) == 1 for term in terms)
        logical = set() if is_sum else logical_names(design)
        style, variables = style or Style(), schema.predictors
        coded = [_coded(v, v.name in text, v.name in logical, style) for v in variables]
        discrete = [bool(v.levels) or v.name in logical for v in variables]
        planned = list(_full_codings(terms, discrete, intercept))
        _refuse_wide_contrasts(planned, schema)
        stems: list[tuple[str, bool]] = []
        products: list[list[Part]] = []
        for stem, parts in matrix_columns([coding for coding, _ in coded], planned):
            (place, k), *others = parts
            first, name = variables[place], str(variables[place].name)
            is_one_level = not others and k < len(first.levels)
            if is_one_level and not (first.name in text or first.expression):
                level = stem.removeprefix(name)
                stem = level if style.levels_only else name + style.separator + level
            stems.append((stem, stem == name))
            products.append(parts)
        if not stems:
            raise ValueError("Every predictor is a factor with one level, so there is no column.")
        return cls(_distinct(stems), [table for _, table in coded], products)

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
        tables = {str(p): table for p, table in enumerate(self.codings) if table is not None}
        _record({place: len(table) for place, table in tables.items()}).write(
            state,
            tables,
            names=self.names,
            sizes=list(map(len, self.parts)),
            parts=np.concatenate(self.parts),
        )

    @classmethod
    def read(cls, state: State, schema: Schema) -> "Dummies":
        factors = {str(p): len(v.levels) for p, v in enumerate(schema.predictors) if v.levels}
        stored = _record(factors).read(state, n_columns=len(schema.predictors))
        names, sizes, parts = stored["names"], stored["sizes"], stored["parts"]
        codings = [stored.get(str(place)) for place in range(len(schema.predictors))]
        widths = [1 + COMPLEMENT if table is None else table.shape[1] for table in codings]
        known = all(place < len(widths) and k < widths[place] for place, k in parts)
        require(sizes.sum() == len(parts), "dummies.parts has the wrong type or shape")
        require(names and known, "dummies does not match the predictors")
        groups = np.split(parts, np.cumsum(sizes)[:-1])
        return cls(names, codings, [[(p, k) for p, k in each.tolist()] for each in groups])


def _record(factors: dict[str, int]) -> Record:
    """Declare what `Dummies` stores, given each factor's number of levels by its position."""
    tables = {place: Array(np.float64, n, None, within=(-1, 1)) for place, n in factors.items()}
    return Record(
        key="dummies",
        names=List(str, "n_dummies", key=""),
        sizes=Array(np.int64, "n_dummies", within=(1, "n_columns")),
        parts=Array(np.int64, None, 2, within=COUNT),
        **tables,
    )
