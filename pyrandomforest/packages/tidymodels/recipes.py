"""`recipe`, its steps, `prep` and `bake`."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, named_arguments, not_ported, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.messages import listing, suggestion
from pyrandomforest.data import Schema
from pyrandomforest.data.columns.column import Column, as_numbers, read_column
from pyrandomforest.data.formula.syntax import deparse, names_in, parse_formula
from pyrandomforest.data.formula.terms import model_terms
from pyrandomforest.data.variables import describe
from pyrandomforest.packages.tidymodels.models import draw_seed
from pyrandomforest.packages.tidymodels.parameters import Tune
from pyrandomforest.packages.tidymodels.pipeline import Field, Pipeline, RecipeStep
from pyrandomforest.packages.tidymodels.selectors import NOMINAL, flattened, select, select_in
from pyrandomforest.packages.tidymodels.step_estimates import ESTIMATORS, balanced
from pyrandomforest.packages.tidymodels.tables import own_table
from pyrandomforest.rbase.random import draws_for, is_seeded, own_stream, stream

_MODELLED = ("predictor", "outcome")
_TYPES = {"number": "double", "text": "factor", "duration": "date"}


def read_field(name: str, role: str, series: pd.Series) -> tuple[Field, Column]:
    """Read a column of the training rows. Its unused levels are levels like any other."""
    column = as_numbers(read_column(series, f"Column {name!r}"), f"Column {name!r}")
    if np.isinf(column.values).any():
        raise ValueError(f"Column {name!r} has infinite values. Make them finite or missing.")
    variable = replace(describe(name, column, None), absent=())
    kind = "integer" if series.dtype.kind in "iu" else _TYPES.get(column.kind, column.kind)
    if kind in NOMINAL and not variable.levels:
        kind = "double"
    return Field(variable, role, kind), column


def as_table(fields: list[Field], x: Floats, index: pd.Index) -> pd.DataFrame:
    """Turn encoded columns, `(n_fields, n_rows)`, into numbers and categories."""
    table = pd.DataFrame(x.T, index, [each.name for each in fields])
    for place, each in enumerate(fields):
        if each.variable.levels:
            table.isetitem(place, each.variable.categorical(x[place]))
    return table


@dataclass(frozen=True, eq=False, repr=False)
class Recipe:
    """The roles of a table's columns, and the steps that prepare them for a model.

    Each method returns a new recipe. A step takes `columns` as names, ranges such as "a:c" or
    selectors such as `all_numeric_predictors()`. A minus sign leaves some out. With `skip=True`, a
    step on the outcome is not applied to new data. `id` has no effect.

    >>> from pyrandomforest import load_dataset
    >>> steps = recipe("Sepal.Length ~ .", load_dataset("iris")).step_dummy("Species")
    >>> steps.prep().bake(None).columns[-2:].tolist()
    ['Species_versicolor', 'Species_virginica']
    """

    roles: Mapping[str, str]
    """Each column's role: "predictor", "outcome" or any other word, which a model ignores."""
    steps: tuple[RecipeStep, ...] = ()
    _data: pd.DataFrame | None = None
    _inputs: tuple[Field, ...] | None = None
    """The predictors and the outcome, once it is prepped."""
    _rows: Longs | None = None
    """The positions of the training rows that its steps sampled, or None for all."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("step_", "check_")):
            known = [each for each in dir(self) if each.startswith("step_")]
            hint = suggestion(name, known) or f" The steps are {listing(known, 30)}."
            raise AttributeError(f"{name}() is not ported from R.{hint}")
        raise AttributeError(f"A Recipe has no {name!r}.{suggestion(name, dir(self))}")

    @named_arguments
    def update_role(self, *columns: Any, new_role: str = "predictor") -> Self:
        """Give columns another role, such as "id" for one that only names the rows."""
        chosen = dict.fromkeys(select_in(columns, self.roles), str(new_role))
        return replace(self, roles={**self.roles, **chosen}, _inputs=None)

    def _add(self, kind: str, columns: Any, common: Mapping[str, Any], **options: Any) -> Self:
        for name in common.keys() - {"id", "skip"}:
            hint = suggestion(name, options)
            raise not_ported(f"The argument {name!r} of step_{kind}()", hint.strip())
        step = RecipeStep(kind, list(flattened(columns)), options)
        options["skip"] = flag("skip", common.get("skip", step.samples))
        with stream() as source:  # R draws five characters to name the step.
            source.sample(62, 5 * ("id" not in common), replace=True)
        if step.samples and options["seed"] is not None:
            options["seed"] = whole_number("seed", options["seed"], 0, 2**31 - 1)
        elif step.samples and is_seeded():  # Otherwise the fit's own seed decides.
            options["seed"] = draw_seed()
        return replace(self, steps=(*self.steps, step), _inputs=None)

    def step_rm(self, *columns: Any, **common: Any) -> Self:
        """Remove the columns."""
        return self._add("rm", columns, common)

    def step_zv(self, *columns: Any, **common: Any) -> Self:
        """Remove the columns that have only one value."""
        return self._add("zv", columns, common)

    def step_nzv(
        self, *columns: Any, freq_cut: float = 95 / 5, unique_cut: float = 10, **common: Any
    ) -> Self:
        """Remove the columns that are nearly constant, as caret's `nearZeroVar` finds them."""
        return self._add("nzv", columns, common, freq_cut=freq_cut, unique_cut=unique_cut)

    def step_corr(self, *columns: Any, threshold: float = 0.9, **common: Any) -> Self:
        """Remove columns until no correlation is further from 0 than `threshold`."""
        return self._add("corr", columns, common, threshold=threshold)

    def step_center(self, *columns: Any, **common: Any) -> Self:
        """Subtract each column's mean."""
        return self._add("center", columns, common)

    def step_scale(self, *columns: Any, factor: float = 1, **common: Any) -> Self:
        """Divide each column by `factor` times its standard deviation."""
        return self._add("scale", columns, common, factor=factor)

    def step_normalize(self, *columns: Any, **common: Any) -> Self:
        """Subtract each column's mean, and divide by its standard deviation."""
        return self._add("normalize", columns, common)

    def step_log(
        self, *columns: Any, base: float = math.e, offset: float = 0, **common: Any
    ) -> Self:
        """Add `offset`, and take the logarithm. In new data, a sum up to 0 gives -inf."""
        return self._add("log", columns, common, base=base, offset=offset)

    def step_dummy(self, *columns: Any, one_hot: bool = False, **common: Any) -> Self:
        """Make a 0/1 column for each level but the first, or with `one_hot` for all.

        Without `one_hot`, an ordered factor becomes polynomial contrasts, as in R.
        """
        return self._add("dummy", columns, common, one_hot=one_hot)

    def step_integer(self, *columns: Any, zero_based: bool = False, **common: Any) -> Self:
        """Number the levels or the distinct values from 1. An unseen one is 0.

        With `zero_based` they count from 0, and an unseen one comes last.
        """
        return self._add("integer", columns, common, zero_based=zero_based)

    def step_other(
        self, *columns: Any, threshold: float = 0.05, other: str = "other", **common: Any
    ) -> Self:
        """Pool the levels that have less than a share of the rows or, from 1 on, a count."""
        return self._add("other", columns, common, threshold=threshold, other=other)

    def step_novel(self, *columns: Any, new_level: str = "new", **common: Any) -> Self:
        """Give a level to the labels that the training rows do not have."""
        return self._add("novel", columns, common, new_level=new_level)

    def step_unknown(self, *columns: Any, new_level: str = "unknown", **common: Any) -> Self:
        """Give a level to missing labels."""
        return self._add("unknown", columns, common, new_level=new_level)

    def step_indicate_na(self, *columns: Any, prefix: str = "na_ind", **common: Any) -> Self:
        """Add a column for each, which is 1 where it is missing."""
        return self._add("indicate_na", columns, common, prefix=str(prefix))

    def step_impute_mean(self, *columns: Any, **common: Any) -> Self:
        """Fill missing numbers with the mean, which is rounded for a column of an integer type."""
        return self._add("impute_mean", columns, common)

    def step_impute_median(self, *columns: Any, **common: Any) -> Self:
        """Fill missing numbers with the median, which is rounded in the same way."""
        return self._add("impute_median", columns, common)

    def step_impute_mode(self, *columns: Any, **common: Any) -> Self:
        """Fill missing labels with the commonest one. A tie is drawn."""
        return self._add("impute_mode", columns, common)

    def step_pca(
        self,
        *columns: Any,
        num_comp: int = 5,
        threshold: float | None = None,
        options: Mapping[str, bool] | None = None,
        prefix: str = "PC",
        **common: Any,
    ) -> Self:
        """Replace the columns by principal components: `num_comp`, or enough for a `threshold`.

        That is a share of the variance. As in R, the columns are centred and scaled only if
        `options` has "center" and "scale".
        """
        own = {"num_comp": num_comp, "threshold": threshold, "prefix": str(prefix)}
        return self._add("pca", columns, common, options=dict(options or {}), **own)

    def step_downsample(
        self, *columns: Any, under_ratio: float = 1, seed: int | None = None, **common: Any
    ) -> Self:
        """Cut each class of the training rows to `under_ratio` times the smallest."""
        return self._add("downsample", columns, common, under_ratio=under_ratio, seed=seed)

    def step_upsample(
        self, *columns: Any, over_ratio: float = 1, seed: int | None = None, **common: Any
    ) -> Self:
        """Draw each class of the training rows up to `over_ratio` times the largest."""
        return self._add("upsample", columns, common, over_ratio=over_ratio, seed=seed)

    @named_arguments
    def prep(self, training: Any = None, *, random_state: Any = None) -> Self:
        """Learn each step from the rows of `training`, or else from the recipe's own table."""
        if (data := self._data if training is None else training) is None:
            raise ValueError("A recipe from a file lacks its table. Pass training.")
        with draws_for(random_state) as (source, _), own_stream(source):
            return self._prepped(own_table(data, "training"))[0]

    def _prepped(self, frame: pd.DataFrame) -> tuple[Self, list[Field], Floats]:
        """Return the prepped recipe, and what it makes of all the rows, `(n_fields, n_rows)`."""
        if lacking := [name for name in self.roles if name not in frame]:
            raise ValueError(f"The table lacks the recipe's columns {listing(lacking)}.")
        if frame.empty:
            raise ValueError("The table has no rows.")
        roles = [(name, role) for name, role in self.roles.items() if role in _MODELLED]
        read = [read_field(name, role, frame[name]) for name, role in roles]
        pipeline, x = Pipeline(f for f, _ in read), np.array([each.values for _, each in read])
        rows, steps = None, []
        for step in self.steps:
            try:
                columns = self._selected(step, pipeline.fields, x if rows is None else x[:, rows])
                if step.samples:
                    drawn = balanced(columns, step.options, step.kind == "upsample")
                    rows, columns = drawn if rows is None else rows[drawn], {}
                learned = ESTIMATORS[step.kind][0](columns, step.options) if columns else {}
                steps.append(step._replace(learned=learned))
                n_done = len(pipeline.steps)
                pipeline.add(steps[-1])
                x = pipeline.apply(x, n_done)
            except (TypeError, ValueError) as fault:
                raise type(fault)(f"In step_{step.kind}(): {fault}") from None
        done = replace(self, steps=tuple(steps), _data=frame, _inputs=tuple(pipeline.inputs))
        return replace(done, _rows=rows), pipeline.fields, x

    def _selected(self, step: RecipeStep, fields: list[Field], x: Floats) -> dict[str, Column]:
        """Return a step's columns, if it can take them."""
        if tuned := [name for name, value in step.options.items() if isinstance(value, Tune)]:
            raise ValueError(f"{listing(tuned)} is still tune(). Use finalize_workflow.")
        places = {each.name: place for place, each in enumerate(fields)}
        others = {name: (role, "") for name, role in self.roles.items() if role not in _MODELLED}
        traits = {each.name: (each.role, each.type) for each in fields} | others
        names = select(step.selectors, {k: traits[k] for k in self.roles if k in traits} | traits)
        if step.kind == "rm":
            return dict.fromkeys(names, Column(x[0]))
        if named := [name for name in others if name in step.selectors]:
            raise ValueError(f"Steps change only predictors and outcomes, not {listing(named)}.")
        chosen = [fields[places[name]] for name in names if name in places]
        types = NOMINAL if step.samples else ESTIMATORS[step.kind][1]
        if wrong := [each.name for each in chosen if types and each.type not in types]:
            kind = "factors or text" if types == NOMINAL else "numbers"
            remedy = "factor(column)" if types == NOMINAL else ".astype(float)"
            raise TypeError(f"It takes {kind}, which {listing(wrong)} are not. Use {remedy}.")
        if step.samples and not step.options["skip"]:
            raise ValueError("With skip=False it would drop or repeat new rows. Leave skip out.")
        predictors = [each.name for each in chosen if each.role == "predictor"]
        if not step.samples and step.options["skip"] and predictors:
            raise ValueError(
                f"With skip=True, new rows would have other values of {listing(predictors)} than "
                "the model learned from. Leave skip out."
            )
        return {f.name: Column(x[places[f.name]], f.type, f.variable.levels) for f in chosen}  # type: ignore[arg-type]

    def _encoded(self, data: Any, fields: Any, skips: bool) -> tuple[list[Field], Floats]:
        """Return the fields and values, `(n_fields, n_rows)`, that the steps make of these inputs.

        With `skips`, pass over the steps that ask for it.
        """
        steps = (step for step in self.steps if not (skips and step.options.get("skip")))
        pipeline = Pipeline(fields, steps)
        x = Schema(pipeline.variables, missing="learn").encode(data, "new_data").x
        return pipeline.fields, pipeline.apply(x)

    @named_arguments
    def bake(self, new_data: Any) -> pd.DataFrame:
        """Apply a prepped recipe to a table or, for None, return its prepared training rows."""
        if self._inputs is None:
            raise ValueError("This recipe has not learned its steps. Call prep() first.")
        if (data := self._data if new_data is None else new_data) is None:
            raise ValueError("A recipe from a file lacks its training rows. Pass new_data.")
        frame = own_table(data, "new_data")
        frame = frame.take(self._rows) if new_data is None and self._rows is not None else frame
        inputs = [each for each in self._inputs if each.role == "predictor" or each.name in frame]
        fields, x = self._encoded(frame, inputs, new_data is not None)
        table = as_table(fields, x, frame.index)
        for each in (each for each in fields if not (each.is_changed or each.variable.levels)):
            table[each.name] = frame[each.name].array
        removed = {name for step in self.steps if step.kind == "rm" for name in step.learned}
        for name, role in self.roles.items():
            if role not in _MODELLED and name in frame and name not in removed:
                table[name] = frame[name].array
        old = [name for name in self.roles if name in table]
        return table[old + [name for name in table if name not in self.roles]]

    def juice(self) -> pd.DataFrame:
        """Return `bake(None)`."""
        return self.bake(None)

    def __repr__(self) -> str:
        lines = ["Recipe", *(f"{role}: {n}" for role, n in Counter(self.roles.values()).items())]
        for step in self.steps:
            is_trained = self._inputs is not None and not step.samples
            names = listing(step.learned if is_trained else step.selectors, 5) or "<none>"
            lines.append(f"- step_{step.kind}: {names}{' | Trained' * is_trained}")
        return "\n".join(lines)


@named_arguments
def recipe(formula: Any, data: Any = None) -> Recipe:
    """Start a recipe.

    Args:
        formula: The outcome and the predictors, as in "y ~ .". It only names columns. A table in
            its place gives all its columns no role, until `update_role` does.
        data: The table, from which `prep` learns by default.

    >>> from pyrandomforest import load_dataset
    >>> recipe("Species ~ .", load_dataset("iris")).step_normalize("Sepal.Length:Sepal.Width")
    Recipe
    predictor: 4
    outcome: 1
    - step_normalize: 'Sepal.Length:Sepal.Width'
    """
    if not isinstance(formula, str):
        formula, data = data, formula
    if data is None:
        raise TypeError('recipe() needs a table, as in recipe("y ~ .", data).')
    frame = own_table(data)
    if formula is None:
        return Recipe(dict.fromkeys(frame, "none"), _data=frame)
    left, right = parse_formula(formula)
    outcomes = [] if left is None else [left.value if left.op == "name" else deparse(left)]
    dot = [name for name in frame if left is None or name not in names_in(left)]
    predictors = [":".join(term) for term in model_terms(right, dot)]
    for name in predictors + outcomes:
        if name not in frame:
            raise ValueError(
                f"{name!r} is no column of data.{suggestion(name, frame)} A recipe's formula only "
                "names columns, and steps such as step_log change them."
            )
    roles = dict.fromkeys(predictors, "predictor") | dict.fromkeys(outcomes, "outcome")
    return Recipe(roles, _data=frame)
