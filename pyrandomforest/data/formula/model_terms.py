"""A formula's right side as R's model matrix reads it: whole terms, and the intercept."""

from collections.abc import Sequence

from pyrandomforest.data.formula.syntax import Node, deparse, names_in
from pyrandomforest.data.formula.terms import TermAlgebra


def model_terms(right: Node, dot: Sequence[str]) -> list[list[str]]:
    """Return the names of each term's variables, in R's order. "." stands for `dot`."""
    algebra = TermAlgebra(dot, {*names_in(right), *dot})  # So each column is a member of its own.
    terms = sorted(algebra.terms(right), key=len)
    names = [first if isinstance(first, str) else deparse(first) for first, *_ in algebra.groups]
    return [[names[member] for member in sorted(term)] for term in terms]


def has_intercept(node: Node, added: bool = True, so_far: bool = True) -> bool:
    """Say whether the intercept stays. The last 0 or 1 decides."""
    if node.op == "constant":
        return (node.value == 1) == added
    if node.op in ("sum", "(", "+", "-"):
        signs = node.value if node.op == "sum" else [node.op]
        for sign, part in zip(signs, node.args, strict=True):
            so_far = has_intercept(part, added != (sign == "-"), so_far)
    return so_far
