"""`dummyVars()`: a table's factors as 0/1 columns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments
from pyrandomforest._util.fields import RList
from pyrandomforest._util.messages import listing, quietly
from pyrandomforest.data import Label, Schema, as_frame, caller_scope, read_training
from pyrandomforest.data.columns.labels import repeated
from pyrandomforest.data.design import read_design
from pyrandomforest.data.formula.syntax import deparse, names_in, parse_formula, quote_name
from pyrandomforest.model.dummies import Dummies, Style


@dataclass(frozen=True, repr=False, eq=False)
class DummyVars(RList):
    """The columns that a formula makes. `predict` makes them from a table."""

    form: str
    """The formula."""
    vars: list[str]
    """The columns that the formula names."""
    facVars: list[Label]
    """Those that are factors."""
    sep: str | None
    """What stands between a factor's name and its level."""
    levelsOnly: bool
    """Whether the columns are named by the levels alone."""
    fullRank: bool
    """Whether each factor's first level is left out."""
    _schema: Schema
    _dummies: Dummies

    @named_arguments
    def predict(self, newdata: Any) -> pd.DataFrame:
        """Return the columns, on the table's index. A missing value stays missing.

        >>> table = pd.DataFrame({"g": pd.Categorical(["a", "b"])})
        >>> dummyVars("~ g", table, fullRank=True).predict(table)["g.b"].tolist()
        [0.0, 1.0]
        """
        return self._dummies.expand(*self._schema.encode(newdata))

    def __repr__(self) -> str:
        lines = ["Dummy Variable Object", "", f"Formula: {self.form}"]
        lines.append(f"{len(self.vars)} variables, {len(self.facVars)} factors")
        if self.levelsOnly:
            lines.append("Factor variable names will be removed")
        elif self.sep is not None:
            lines.append(f"Variables and levels will be separated by '{self.sep}'")
        lines.append(f"A {'' if self.fullRank else 'less than '}full rank encoding is used")
        return "\n".join(lines)


@named_arguments
def dummyVars(
    formula: str,
    data: Any,
    sep: str | None = ".",
    levelsOnly: bool = False,
    fullRank: bool = False,
) -> DummyVars:
    """Plan a 0/1 column for each level of each factor. `predict(result, table)` makes them.

    Args:
        formula: Such as "~ ." for all the columns, or "y ~ ." for all but y.
        data: The table whose factors give the levels.
        sep: What stands between a factor's name and its level.
        levelsOnly: Whether to name the columns by the levels alone.
        fullRank: Whether to leave out each factor's first level.

    >>> from pyrandomforest import load_dataset
    >>> iris = load_dataset("iris")
    >>> dummyVars("~ Species", iris).predict(iris).columns.tolist()
    ['Species.setosa', 'Species.versicolor', 'Species.virginica']
    """
    if not isinstance(formula, str) or not isinstance(sep, str | None):
        raise TypeError('dummyVars() takes a formula, such as "~ .", a table, and sep as text.')
    (left, right), frame, scope = parse_formula(formula), as_frame(data), caller_scope()
    levels_only, full_rank = flag("levelsOnly", levelsOnly), flag("fullRank", fullRank)
    # The response is not read, so it may be missing or have one class.
    on_left = [name for name in (names_in(left) if left else ()) if name in map(str, frame.columns)]
    predictors = " - ".join([f"~ ({deparse(right)})", *map(quote_name, on_left)])
    rows = read_training(predictors, None, frame, scope=scope, keep_missing=True)
    with quietly():
        design = read_design(predictors, None, frame, scope)
    names = list(dict.fromkeys([*on_left, *rows.schema.inputs]))
    factors = [
        name
        for name, kind in frame.dtypes.items()
        if isinstance(kind, pd.CategoricalDtype) and str(name) in names
    ]
    if levels_only:
        levels = [each.levels for each in rows.schema.predictors if each.name in factors]
        if twice := repeated([str(level) for own in levels for level in own]):
            raise ValueError(f"Factors share the levels {listing(twice)}. Drop levelsOnly=True.")
    style = Style(not full_rank, "TRUE", sep or "", levels_only)
    dummies = Dummies.of(design, rows.schema, rows.text_columns, style)
    form = f"{deparse(left)} ~ {deparse(right)}" if left else f"~{deparse(right)}"
    return DummyVars(form, names, factors, sep, levels_only, full_rank, rows.schema, dummies)
