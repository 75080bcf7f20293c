"""R's model matrix, by which `train` turns a formula's factors into numeric columns."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyrandomforest._util.arrays import Floats
from pyrandomforest._util.memory import require_memory
from pyrandomforest.companions.caret.contrasts import (
    MAX_ORDERED_LEVELS,
    polynomial_contrasts,
    polynomial_suffixes,
)
from pyrandomforest.companions.unported import not_ported
from pyrandomforest.data import Label, Schema, Variable
from pyrandomforest.data.formula.syntax import Node, deparse, parse_formula


def _coding(variable: Variable, is_text: bool) -> tuple[list[str], Floats | None]:
    """Return a variable's suffixes, and for a factor its levels' values in those columns."""
    count = len(variable.levels)
    if not count:
        return [""], None
    if variable.kind == "factor":
        # R makes text a factor only after choosing the rows.
        skipped = set(variable.absent if is_text else ())
        places = [p for p, level in enumerate(variable.levels) if level not in skipped][1:]
        return [str(variable.levels[place]) for place in places], np.eye(count)[:, places]
    if count > MAX_ORDERED_LEVELS:
        raise ValueError(
            f"The ordered factor {variable.name!r} has {count:,} levels; the limit for a formula's "
            f"polynomial contrasts is {MAX_ORDERED_LEVELS}. Use train(x, y), which keeps factors."
        )
    return polynomial_suffixes(count), polynomial_contrasts(count)


def _refuse_other_matrices(node: Node, has_factors: bool, sign: str = "+") -> None:
    """Refuse the terms that a forest reads as plain variables but R's model matrix does not."""
    if node.op in (":", "*", "/", "^", "%in%"):
        raise not_ported(
            f"The interaction {deparse(node):.80} in a formula of train()",
            "A forest finds interactions itself: join the variables with +, or write I(a * b).",
        )
    if node.op == "constant" and has_factors and (node.value == 1) == (sign == "-"):
        raise not_ported("A formula of train() with factors and no intercept", "Drop - 1 or + 0.")
    if node.op in ("sum", "(", "+", "-"):
        signs = node.value if node.op == "sum" else [node.op]
        for each, part in zip(signs, node.args, strict=True):
            _refuse_other_matrices(
                part, has_factors, "-" if (each == "-") != (sign == "-") else "+"
            )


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
class Dummies:
    """The columns' names, and for each factor the table of its levels by its columns."""

    names: list[str]
    codings: list[Floats | None]

    @classmethod
    def of(cls, schema: Schema, text_columns: Collection[Label]) -> "Dummies":
        assert schema.formula is not None
        variables = schema.predictors
        has_factors = any(variable.levels for variable in variables)
        _refuse_other_matrices(parse_formula(schema.formula)[1], has_factors)
        codings = [_coding(variable, variable.name in text_columns) for variable in variables]
        stems = [
            (f"{variable.name}{suffix}", table is None)
            for variable, (suffixes, table) in zip(variables, codings, strict=True)
            for suffix in suffixes
        ]
        if not stems:
            raise ValueError("Every predictor is a factor with one level, so no tree can split.")
        plain = {stem for stem, is_plain in stems if is_plain}
        made = iter(_distinct([stem for stem, is_plain in stems if not is_plain], plain))
        names = [stem if is_plain else next(made) for stem, is_plain in stems]
        return cls(names, [table for _, table in codings])

    def expand(self, x: Floats, index: pd.Index) -> pd.DataFrame:
        """Turn encoded predictors into the columns. Missing values stay missing."""
        require_memory(
            24 * len(index) * len(self.names),
            f"{len(index):,} rows of {len(self.names):,} columns, one for each level,",
            "Use train(x, y), which keeps factors.",
        )
        parts = []
        for values, table in zip(x, self.codings, strict=True):
            if table is None:
                parts.append(values[np.newaxis])
            else:
                padded = np.vstack([np.full(table.shape[1], np.nan), table])
                parts.append(padded[np.fmax(values, 0).astype(np.intp)].T)
        return pd.DataFrame(np.vstack(parts).T, index, self.names, copy=False)
