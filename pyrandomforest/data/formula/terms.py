"""Expanding the right side of a formula into its terms: sums, interactions and the dot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyrandomforest.data.formula.syntax import Node, deparse, names_in, parse_formula, quote_name

MAX_PRODUCTS = 100_000

Term = frozenset[int]  # Its members are numbered in the order of their first mention.

_INTERACTIONS = {":": ":", "%in%": ":", "*": "*", "/": "/", "^": "**"}
_APART = 4


class Terms(NamedTuple):
    """The variables of a right side. A plain name is a string, and any other a Node."""

    predictors: list[str | Node]
    removed: list[str | Node]  # Mentioned, but in no term.


def expand(right: Node, dot: Sequence[str] | None) -> Terms:
    """Expand a right side, where "." stands for the columns in `dot`."""
    algebra = _TermAlgebra(dot, set(names_in(right)))
    terms = sorted(algebra.terms(right), key=len)
    used = dict.fromkeys(member for term in terms for member in sorted(term))
    groups = algebra.groups
    chosen = [variable for member in used for variable in groups[member]]
    offsets = [v for v in chosen if isinstance(v, Node) and (v.op, v.value) == ("call", "offset")]
    if offsets:
        raise ValueError(
            f"The formula has {deparse(offsets[0]):.80}, but these models take no offset. For a "
            "regression, subtract it from the response, as in I(y - exposure) ~ a + b, and add it "
            "to the predictions. Or use the column as an ordinary predictor."
        )
    removed = [v for member, group in enumerate(groups) if member not in used for v in group]
    return Terms(chosen, removed)


class _TermAlgebra:
    """Expands a formula's operators. It does sums itself, since patsy recurses on each sign."""

    def __init__(self, dot: Sequence[str] | None, mentioned: set[str]) -> None:
        self.dot = None if dot is None else _grouped(dot, mentioned)
        self.groups: list[list[str | Node]] = []
        self.numbers: dict[tuple[bool, str], int] = {}
        self.products = 0

    def member(self, group: Sequence[str | Node]) -> Term:
        """Return the term of one variable, or of one group of columns, numbering it if new."""
        first = group[0]
        key = (True, first) if isinstance(first, str) else (False, deparse(first))
        if key not in self.numbers:
            self.numbers[key] = len(self.groups)
            self.groups.append(list(group))
        return frozenset([self.numbers[key]])

    def terms(self, node: Node) -> list[Term]:
        if node.op == "(" or (node.op == "+" and len(node.args) == 1):
            return self.terms(node.args[0])
        if node.op == "-":
            self.terms(node.args[0])
            return []
        if node.op == "sum":
            return self.sum(node)
        if node.op in _INTERACTIONS:
            return self.interaction(node)
        if node.op == "constant":
            if node.value not in (0, 1):
                hint = "Put a column's name in backticks, not in quotes, even if it is a number."
                raise ValueError(f"{deparse(node):.80} is not a term of a formula. {hint}")
            return []  # A forest has no intercept.
        if node.op != "name":
            return [self.member([node])]
        if node.value != ".":
            return [self.member([node.value])]
        if self.dot is None:
            raise ValueError("There is a '.' in the formula and no 'data' argument.")
        self.count(len(self.dot) if len(self.groups) >= len(self.dot) else 0)
        return [self.member(group) for group in self.dot]

    def sum(self, node: Node) -> list[Term]:
        found: dict[Term, None] = {}
        for sign, part in zip(node.value, node.args, strict=True):
            if part.op == "-":  # a + -b
                sign, part = "-", part.args[0]
            for term in self.terms(part):
                if sign == "+":
                    found.setdefault(term)
                else:
                    found.pop(term, None)
        return list(found)

    def interaction(self, node: Node) -> list[Term]:
        from patsy import ModelDesc

        terms = ModelDesc.from_formula("0 + " + self.placeholders(node)[0]).rhs_termlist
        return [frozenset(int(each.code[1:]) for each in term.factors) for term in terms]

    def placeholders(self, node: Node, joined: bool = False) -> tuple[str, int]:
        """Write a node for patsy with v0, v1 ... as variables, and bound its number of terms.

        With `joined`, its terms become one, as on the right of %in%.
        """
        if joined or node.op not in _INTERACTIONS:
            terms = self.terms(node)
            if joined and terms:
                terms = [frozenset().union(*terms)]
            if not terms:
                raise ValueError(
                    f"{deparse(node):.80} cannot be part of an interaction. For arithmetic, wrap "
                    "the term in I(), as in I(2 * a)."
                )
            self.count(10 * sum(map(len, terms)))  # patsy reads more slowly than it multiplies.
            products = [_bracketed([f"v{i}" for i in sorted(term)], ":") for term in terms]
            return _bracketed(products, "+"), len(terms)
        left, size = self.placeholders(node.args[0])
        if node.op == "^":
            power = _power(node)
            most = size
            for degree in range(2, min(power, size) + 1):
                self.count(size * most)
                most = min(most + math.comb(size, degree), 2 ** len(self.groups))
            return f"({left} ** {power})", most
        right, other = self.placeholders(node.args[1], joined=node.op == "%in%")
        most = {"*": size * other + size + other, "/": size + other}.get(node.op, size * other)
        self.count(most)
        return f"({left} {_INTERACTIONS[node.op]} {right})", min(most, 2 ** len(self.groups))

    def count(self, products: int) -> None:
        self.products += products
        if self.products > MAX_PRODUCTS:
            raise ValueError(
                f"The formula's interactions take over {MAX_PRODUCTS:,} steps to expand. "
                "A forest finds interactions itself: join the variables with +."
            )


def _power(node: Node) -> int:
    power = node.args[1].value if node.args[1].op == "constant" else None
    if not isinstance(power, float) or power < 1 or not power.is_integer():
        text = deparse(node)[:80]
        raise ValueError(f"In {text}, ^ crosses terms. For a power, write I({text}).")
    return int(min(power, MAX_PRODUCTS))


def _grouped(columns: Sequence[str], mentioned: set[str]) -> list[list[str]]:
    """Group adjacent columns that the formula does not name, so that they expand as one.

    So `.^2` costs the same at any width. The first few stay apart: in `.:(a + b)`, a and b
    come between them.
    """
    groups: list[list[str]] = []
    apart, running = 0, False
    for name in columns:
        alone = name in mentioned or (apart := apart + 1) <= _APART
        if running and not alone:
            groups[-1].append(name)
        else:
            groups.append([name])
        running = not alone
    return groups


def _bracketed(terms: list[str], sign: str) -> str:
    """Write a sum or a product as a balanced tree, which keeps patsy's recursion shallow."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({_bracketed(terms[:half], sign)} {sign} {_bracketed(terms[half:], sign)})"


def _all_terms(right: Node, dot: Sequence[str] | None) -> list[list[str | Node]]:
    """Return the variables of each term, in R's order. "." stands for the columns in `dot`."""
    algebra = _TermAlgebra(dot, set(dot or ()))  # With every column mentioned, none is grouped.
    terms = sorted(algebra.terms(right), key=len)
    return [[algebra.groups[member][0] for member in sorted(term)] for term in terms]


def model_terms(right: Node, dot: Sequence[str]) -> list[list[str]]:
    """Return the names of each term's variables, in R's order. "." stands for `dot`."""
    terms = _all_terms(right, dot)
    return [[each if isinstance(each, str) else deparse(each) for each in term] for term in terms]


def has_intercept(node: Node, added: bool = True, so_far: bool = True) -> bool:
    """Say whether the intercept stays. The last 0 or 1 decides."""
    if node.op == "constant":
        return (node.value == 1) == added
    if node.op in ("sum", "(", "+", "-"):
        signs = node.value if node.op == "sum" else [node.op]
        for sign, part in zip(signs, node.args, strict=True):
            so_far = has_intercept(part, added != (sign == "-"), so_far)
    return so_far


def _code(variable: str | Node) -> str:
    return quote_name(variable) if isinstance(variable, str) else deparse(variable, exact=True)


def with_products(formula: str, columns: Sequence[str] | None) -> tuple[str, dict[str, list[str]]]:
    """Rewrite each interaction `a:b` as `I(a * b)`. Also return each such term's factors."""
    left, right = parse_formula(formula)
    if left is None or not set(":*^/%") & set(formula):
        return formula, {}
    on_left = set(names_in(left))
    dot = None if columns is None else [name for name in columns if name not in on_left]
    terms = [list(map(_code, term)) for term in _all_terms(right, dot)]
    texts = [f"I({' * '.join(term)})" if len(term) > 1 else term[0] for term in terms]
    products = {text: term for text, term in zip(texts, terms, strict=True) if len(term) > 1}
    if not products:
        return formula, {}
    return f"{deparse(left, exact=True)} ~ {' + '.join(texts)}", products
