"""A formula's interactions as columns of their own, which is how ranger reads them."""

from collections.abc import Sequence

from pyrandomforest.data.formula.syntax import (
    Node,
    deparse,
    names_in,
    parse_formula,
    quote_name,
)
from pyrandomforest.data.formula.terms import TermAlgebra


def _code(variable: str | Node) -> str:
    return quote_name(variable) if isinstance(variable, str) else deparse(variable, exact=True)


def with_products(formula: str, columns: Sequence[str] | None) -> tuple[str, dict[str, list[str]]]:
    """Rewrite each interaction `a:b` as `I(a * b)`. Also return each such term's factors."""
    left, right = parse_formula(formula)
    if left is None or not set(":*^/%") & set(formula):
        return formula, {}
    on_left = set(names_in(left))
    dot = None if columns is None else [name for name in columns if name not in on_left]
    algebra = TermAlgebra(dot, set(dot or ()))  # With every column mentioned, none is grouped.
    terms = [
        [_code(algebra.groups[member][0]) for member in sorted(term)]
        for term in sorted(algebra.terms(right), key=len)
    ]
    texts = [f"I({' * '.join(term)})" if len(term) > 1 else term[0] for term in terms]
    products = {text: term for text, term in zip(texts, terms, strict=True) if len(term) > 1}
    if not products:
        return formula, {}
    return f"{deparse(left, exact=True)} ~ {' + '.join(texts)}", products
