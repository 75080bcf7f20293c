"""Which variables a call asks for, whether by a formula or as x and y."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import Column, read_column, same_values
from pyrandomforest.data.columns.labels import Label, as_label, repeated
from pyrandomforest.data.columns.tables import (
    as_frame,
    as_series,
    column_names,
    copy_numbers,
    duplicate_error,
    has_index,
    has_row_labels,
    plain_numbers,
)
from pyrandomforest.data.compact import is_sparse_matrix, large_sparse
from pyrandomforest.data.formula.evaluation import Sources, evaluate, stored_expression
from pyrandomforest.data.formula.syntax import Node, deparse, parse_formula, quote_name, walk
from pyrandomforest.data.formula.terms import expand
from pyrandomforest.data.survival import (
    BY_POSITION,
    surv_arguments,
    surv_name,
    survival_column,
    survival_table,
)
from pyrandomforest.data.term_inputs import TermInput, describe_inputs

_FIRST_ROWS = 16


class Computed(NamedTuple):
    """A variable's value for every row of the data, and the stored expression for it, if any."""

    name: Label
    column: Column
    expression: str | None = None
    inputs: tuple[TermInput, ...] = ()
    parts: tuple["Computed", ...] = ()
    """The time and the status of a survival response."""

    @property
    def name_if_missing(self) -> Label:
        """The name under which to report its missing values."""
        gaps = [each.name for each in self.parts if np.isnan(each.column.values).any()]
        return gaps[0] if len(gaps) == 1 else self.name


class Design(NamedTuple):
    """The variables of a model. Each is a position in the data, or an expression."""

    sources: Sources
    names: list[Label]
    predictors: list[int | Node]
    response: Computed | None
    unused: list[int | Node]  # R reads these, and so counts their missing values.
    formula: str | None
    matrix: Any = None
    """The predictors as a SciPy matrix, `(n_rows, n_columns)`, if they are to stay sparse."""


def formula_or_table(
    function: str, x: Any, y: Any, formula: Any = None, data: Any = None
) -> tuple[Any, Any, Any]:
    """Return `(formula, None, data)` or `(x, y, None)`, however a call was given them."""
    if formula is not None:
        if not isinstance(formula, str):
            raise TypeError(f'formula must be text, such as "y ~ .", not {type(formula).__name__}.')
        if x is not None and (data is not None or y is not None):
            raise TypeError("Give either formula and data, or x and y, not both.")
        x, y = formula, y if x is None else x
    if x is None:
        raise TypeError(f"{function}() needs a formula and data, or predictors x.")
    if not isinstance(x, str) and data is not None:
        raise TypeError(
            'data goes with a formula, such as "y ~ .". Without one, give the predictors as x.'
        )
    if not isinstance(x, str) or y is None:
        return x, y, data
    if data is not None:
        raise TypeError("A formula names its own response, so it takes data but no y.")
    return x, None, y


def read_design(
    x: Any,
    y: Any,
    data: Any,
    scope: Mapping[str, object],
    compact: bool = False,
    survival: bool = False,
) -> Design:
    """Read what `formula_or_table` returns. With `compact`, a large sparse `x` stays sparse.

    The frame of a SciPy matrix then has its shape and labels, but not its values. With `survival`,
    the response may be a time and a status.
    """
    if isinstance(x, str):
        return _from_formula(x, data, scope, survival)
    matrix = large_sparse(x, True) if compact and y is not None else None
    return _from_table(x, y, scope, matrix, survival)


def _survival_from_parts(parts: Sequence[Computed], name: str) -> Computed:
    column = survival_column([each.name for each in parts], [each.column for each in parts])
    return Computed(name, column, parts=tuple(parts))


def _survival_of_table(y: Any, sources: Sources, matrix: Any) -> Computed | None:
    """Read a response of two columns, or return None if `y` is something else."""
    if (table := survival_table(y)) is None:
        return None
    names = ["time", "status"] if type(y) is np.ndarray and y.ndim == 2 else column_names(table)
    columns = [table.iloc[:, place] for place in range(2)]
    is_labelled = has_index(y) and not getattr(y, "attrs", {}).get(BY_POSITION)
    # Either may have been taken from any column of x, and then renamed.
    vectors = [each.rename(None) if is_labelled else each.array for each in columns]
    parts = [_vector_response(*pair, sources, matrix) for pair in zip(vectors, names, strict=True)]
    return _survival_from_parts(parts, surv_name(names))


def survival_response(node: Node, sources: Sources) -> Computed | None:
    """Read `Surv(time, status)`, or return None if the node is something else."""
    arguments = surv_arguments(node)
    if arguments is None:
        return None
    name = f"Surv({', '.join(map(deparse, arguments))})"
    return _survival_from_parts([compute(each, sources) for each in arguments], name)


def _vector_response(y: Any, unnamed: Label, sources: Sources, matrix: Any) -> Computed:
    """Read a vector that goes with a table, and refuse one that is among its columns."""
    frame, column = sources.frame, sources.vector(y, "y")
    assert frame is not None
    if len(column.values) != len(frame):
        raise ValueError(f"y has {len(column.values):,} values, but x has {len(frame):,} rows.")
    name = as_series(y, "y").name if has_index(y) or hasattr(y, "name") else None
    response = Computed(unnamed if name is None else as_label(name), column)
    if name is not None:
        places = [j for j, each in enumerate(sources.names) if str(each) == str(response.name)]
    else:  # It may have been taken from any named column of x.
        places = [j for j, each in enumerate(sources.names) if isinstance(each, str)]
        places = places if frame.shape[1] > 1 else []
    if not places:
        return response
    if matrix is None:
        copy = _find_copy(column, frame, places)
    else:
        copy = _find_sparse_copy(column, matrix, places)
    if copy is not None:
        raise ValueError(
            f"The response {response.name!r} is also a column of x, so it would predict "
            f"itself. Pass x.drop(columns={sources.names[copy]!r})."
        )
    return response


def _from_table(x: Any, y: Any, scope: Mapping[str, object], matrix: Any, survival: bool) -> Design:
    shape_only = matrix is not None and is_sparse_matrix(x)
    frame = as_frame(np.broadcast_to(0.0, x.shape) if shape_only else x, "x")
    sources = Sources(frame, scope, has_row_labels(x))
    if not sources.names:
        raise ValueError("x has no columns.")
    if len(sources.places) < len(sources.names):
        raise duplicate_error(listing(repeated(sources.names)), "x")
    if isinstance(y, str):
        raise TypeError(f'y must hold the values. To name a column, write "{quote_name(y)} ~ .".')
    response = _survival_of_table(y, sources, matrix) if survival else None
    if y is not None and response is None:
        response = _vector_response(y, "y", sources, matrix)
    return Design(sources, sources.names, list(range(frame.shape[1])), response, [], None, matrix)


def _from_formula(formula: str, data: Any, scope: Mapping[str, object], survival: bool) -> Design:
    left, right = parse_formula(formula)
    sources = Sources(None if data is None else as_frame(data), scope, has_row_labels(data))
    while left and left.op == "(":
        left = left.args[0]
    if left and survival and left.op == "name" and left.value not in sources.places:
        left, sources.scope = _surv_call_of_table(left, scope)
    response = left and ((survival and survival_response(left, sources)) or compute(left, sources))
    on_left = set(sources.inputs)
    dot = [name for name in map(str, sources.names) if name not in on_left]
    terms = expand(right, None if data is None else dot)

    def locate(variable: str | Node) -> int | Node:
        if isinstance(variable, Node):
            return variable
        place = sources.place(variable)
        return Node("name", value=variable) if place is None else place

    predictors, removed = list(map(locate, terms.predictors)), list(map(locate, terms.removed))
    for each in removed:
        if isinstance(each, Node):
            if each.op == "name" and any(part == Node("name", value=".") for part in walk(right)):
                if each.value not in on_left:
                    raise sources.not_found(each.value)  # Even if the caller has such a variable.
            elif (name := sources.input_name(each)) in sources.places and each.op != "name":
                raise ValueError(f"To remove the column {name!r}, write - {quote_name(name)}.")
            compute(each, sources)
    if not predictors:
        raise ValueError(f"The formula {formula!r:.80} has no predictors.")
    names = [sources.names[p] if isinstance(p, int) else _name(p) for p in predictors]
    if twice := repeated(names):
        raise duplicate_error(listing(twice), "data")
    if left and response:
        nodes = surv_arguments(left) or [left]
        for node, part in zip(nodes, response.parts or [response], strict=True):
            _refuse_self_prediction(node, part.name, predictors, sources)
            _refuse_copies(part, on_left, predictors, sources)
    return Design(sources, names, predictors, response, removed, formula)


def _surv_call_of_table(
    name: Node, scope: Mapping[str, object]
) -> tuple[Node, Mapping[str, object]]:
    """Turn the name of a table from `Surv` into a call of it, with a scope that has its columns."""
    if (table := survival_table(scope.get(name.value))) is None:
        return name, scope
    columns = {f"{name.value}.{key}": table.iloc[:, k] for k, key in enumerate(("time", "status"))}
    call = Node("call", tuple(Node("name", value=key) for key in columns), "Surv")
    return call, {**scope, **columns}


def _refuse_self_prediction(
    left: Node, name: Label, predictors: list[int | Node], sources: Sources
) -> None:
    read = sources.input_name(left)
    for each in predictors:
        if isinstance(each, int):
            same = read is not None and each == sources.places.get(read)
        else:
            same = deparse(each) == deparse(left) or (
                bool(read) and read == sources.input_name(each)
            )
        if same:
            raise ValueError(f"The response {name!r} is on both sides of the formula.")


def _refuse_copies(
    response: Computed, on_left: set[str], predictors: list[int | Node], sources: Sources
) -> None:
    """Refuse a column of the data that is the response, or the outside vector it is made from."""
    if sources.frame is None:
        return
    places = [each for each in predictors if isinstance(each, int)]
    outside = [sources.inputs[name] for name in sorted(on_left) if name not in sources.places]
    suspects = [place for place in places if outside or str(sources.names[place]) in on_left]
    searches = [(response.column, suspects)]
    if len(on_left) == 1 and response.expression:
        searches += [(column, places) for column in outside]
    for column, among in searches:
        if among and (place := _find_copy(column, sources.frame, among)) is not None:
            name = str(sources.names[place])
            raise ValueError(
                f"The response {response.name!r} has the values of the column {name!r}, so it "
                f"would predict itself. End the formula with - {quote_name(name)}."
            )


def _name(node: Node) -> str:
    return node.value if node.op == "name" else deparse(node)


def compute(node: Node, sources: Sources, filled: Container[str] | None = None) -> Computed:
    """Evaluate an expression. Under `na_roughfix`, `filled` has the names of the predictors."""
    if filled is None:
        (column, frozen), chosen = evaluate(node, sources), None
    else:
        column, frozen, chosen = sources.evaluate_filled(node, filled)
    if node.op == "name" and frozen == node:
        place = sources.place(node.value)
        return Computed(node.value if place is None else sources.names[place], column)
    expression = deparse(frozen, exact=True)
    stored_expression(expression)  # A model that could not be loaded again is not fitted.
    inputs = describe_inputs(expression, sources.inputs, chosen)
    return Computed(_name(node), column, expression, inputs)


def _find_sparse_copy(response: Column, matrix: Any, places: list[int]) -> int | None:
    """Do what `_find_copy` does, for a SciPy matrix."""
    # A copy stores a value in each row but those of one value of the response, its 0.
    counts = np.append(np.unique(response.values, return_counts=True)[1], 0)
    stored = np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
    suspects = np.compress(np.isin(matrix.shape[0] - stored[places], counts), places)
    for place, values in zip(suspects, matrix[:, suspects].T, strict=True):
        if _find_copy(response, pd.DataFrame(values.toarray().ravel()), [0]) is not None:
            return int(place)
    return None


def _find_copy(response: Column, frame: pd.DataFrame, places: Sequence[int]) -> int | None:
    """Return the first of these columns that equals the response in every row, if any does."""
    first, head = frame.iloc[:_FIRST_ROWS], response.take(np.arange(len(frame))[:_FIRST_ROWS])
    plain, names = plain_numbers(frame), column_names(frame)
    numeric = [place for place in places if plain[place]]
    values = np.empty((len(numeric), len(first)))
    copy_numbers(first, dict(enumerate(numeric)), values)
    # A copy repeats its first value where the response does. That rules out most columns at once.
    alike = ((values == values[:, :1]) == (head.values == head.values[:1])).all(axis=1)
    if not head.levels:
        alike &= ((values == head.values) | np.isnan(head.values)).all(axis=1)

    def equal(rows: pd.DataFrame, place: int, column: Column) -> bool:
        return same_values(read_column(rows.iloc[:, place], f"Column {names[place]!r}"), column)

    for place in [*np.compress(alike, numeric).tolist(), *(p for p in places if not plain[p])]:
        if equal(first, place, head) and equal(frame, place, response):
            return place
    return None
