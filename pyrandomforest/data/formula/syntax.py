"""Reading R's expressions into trees, and writing them as R prints them."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyrandomforest.rbase.printing import format_number

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 50


class Node(NamedTuple):
    """One node of an expression's syntax tree.

    `op` is "name", "constant" or "call" (named by `value`), "=" (an argument named by `value`),
    "sum" (`value` has a sign for each of the `args`), "(", "[", "[[", "$", "empty" or an operator.
    A long sum is one node, so that the depth of a tree does not grow with the number of terms.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None


_NAME = r"(?:[^\W\d]|\.(?![0-9]))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*|survival::(?=Surv\b))
    |(?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>{_NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)*+`)
    |(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<sign>%in%|%/%|%%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~()\[\],$<>=!&|])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_NAME = re.compile(_NAME)
_WORDS = {"TRUE": True, "FALSE": False, "NA": math.nan, "NaN": math.nan, "Inf": math.inf}
_SPELLINGS = {"**": "^", "&&": "&", "||": "|"}
_ESCAPES = {"n": "\n", "t": "\t"}
_BINDING = {"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 8, "^": 10}
_BINDING |= dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], 4)
_BINDING |= dict.fromkeys(["%in%", "%%", "%/%"], 7)
_PREFIX_BINDING = {"!": 3, "-": 9, "+": 9}
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_HINTS = {
    "and": "Write & for and.",
    "or": "Write | for or.",
    "if": "Write ifelse(test, yes, no).",
    "%": "The operators with a percent sign are %%, %/% and %in%.",
    "=": "Write == to compare.",
}


def parse_formula(text: str) -> tuple[Node | None, Node]:
    """Return the left side, if there is one, and the right side."""
    parser = _Parser(text, MAX_NESTING)
    if not any(token.sign == "~" for token in parser.tokens):
        raise ValueError(
            f'{text!r:.80} is not a formula: it has no "~". Write one such as "y ~ a + b".'
        )
    left = None if parser.next.sign == "~" else parser.whole()
    parser.expect("~")
    right = parser.whole()
    parser.expect("end")
    return left, right


def parse_expression(text: str) -> Node:
    """Read one expression. It may be deeper than a formula, as a fit's stored values nest too."""
    parser = _Parser(text, 2 * MAX_NESTING + 5)
    node = parser.whole()
    parser.expect("end")
    return node


class _Token(NamedTuple):
    sign: str  # The operator or bracket itself; otherwise the kind of token.
    text: str
    start: int


class _Parser:
    """A precedence-climbing parser with R's precedences."""

    def __init__(self, text: str, max_nesting: int) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(
                f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. "
                'Write "." for all the other columns.'
            )
        self.text, self.max_nesting = text, max_nesting
        self.tokens = [_Token("end", "", len(text))]
        for match in reversed(list(_TOKEN.finditer(text))):
            kind, word = str(match.lastgroup), match.group()
            if kind != "space":
                sign = _SPELLINGS.get(word, word) if kind == "sign" else kind
                self.tokens.append(_Token(sign, word, match.start()))

    @property
    def next(self) -> _Token:
        return self.tokens[-1]

    def accept(self, sign: str) -> bool:
        return self.next.sign == sign and bool(self.tokens.pop())

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unexpected()

    def unexpected(self) -> ValueError:
        token = self.next
        before = self.text[max(0, token.start - 40) : token.start].strip()
        if token.sign == "end":
            return ValueError(f"The formula ends too soon, after {before!r}.")
        hint = _HINTS.get(token.text, "")
        if token.text in ("`", '"', "'"):
            hint = "The quote is not closed."
        elif not hint and token.sign in ("name", "number", "stray"):
            hint = "Put a column name with spaces or signs in backticks, as in `my name`."
        where = f"after {before!r}" if before else "at its start"
        return ValueError(
            f"The formula has an unexpected {token.text!r:.40} {where}. {hint}".strip()
        )

    def check_depth(self, depth: int) -> None:
        if depth > self.max_nesting:
            raise ValueError(
                f"The formula is nested more than {MAX_NESTING} deep. "
                "Compute the term as a column of the data."
            )

    def whole(self) -> Node:
        node = self.expression(0, 0)
        level, depth = [node], 0
        while level := [child for parent in level for child in parent.args]:
            depth += 1
            self.check_depth(depth)
        return node

    def expression(self, binding: int, depth: int) -> Node:
        self.check_depth(depth)
        node, chain = self.operand(depth), 0
        while _BINDING.get(self.next.sign, 0) > binding:
            self.check_depth(chain := chain + 1)
            if self.next.sign in ("+", "-"):
                terms, signs = [node], ["+"]
                while self.next.sign in ("+", "-"):
                    signs.append(self.tokens.pop().sign)
                    terms.append(self.expression(_BINDING["+"], depth + 1))
                node = Node("sum", tuple(terms), "".join(signs))
            else:
                sign = self.tokens.pop().sign
                right = self.expression(_BINDING[sign] - (sign == "^"), depth + 1)
                node = Node(sign, (node, right))
        return node

    def operand(self, depth: int) -> Node:
        if self.next.sign in _PREFIX_BINDING:
            sign = self.tokens.pop().sign
            return Node(sign, (self.expression(_PREFIX_BINDING[sign], depth + 1),))
        if self.accept("("):
            node = Node("(", (self.expression(0, depth + 1),))
            self.expect(")")
            return node
        if self.next.sign == "number":
            return Node("constant", value=float(self.tokens.pop().text.rstrip("L")))
        if self.next.sign == "text":
            return Node("constant", value=_unquote(self.tokens.pop().text))
        if self.next.text in _WORDS:
            return Node("constant", value=_WORDS[self.tokens.pop().text])
        name = Node("name", value=self.name())
        if self.accept("("):
            return _call(name.value, self.arguments(")", depth))
        if self.accept("$"):
            return Node("$", (name,), self.name())
        if self.accept("["):
            if not self.accept("["):
                return Node("[", (name, *self.arguments("]", depth)))
            node = Node("[[", (name, *self.arguments("]", depth)))
            self.expect("]")
            return node
        return name

    def name(self) -> str:
        if self.next.sign not in ("name", "quoted"):
            raise self.unexpected()
        token = self.tokens.pop()
        return token.text if token.sign == "name" else _unquote(token.text)

    def arguments(self, closing: str, depth: int) -> tuple[Node, ...]:
        found: list[Node] = []
        while not self.accept(closing):
            if found:
                self.expect(",")
            if closing == "]" and self.next.sign in (",", "]"):
                found.append(Node("empty"))
            elif self.next.sign == "name" and self.tokens[-2].sign == "=":
                keyword = self.name()
                self.expect("=")
                found.append(Node("=", (self.expression(0, depth + 1),), keyword))
            else:
                found.append(self.expression(0, depth + 1))
        return tuple(found)


def _call(function: str, args: tuple[Node, ...]) -> Node:
    if function == "Q" and len(args) == 1 and args[0].op == "constant":  # patsy's backticks.
        return Node("name", value=str(args[0].value))
    return Node("call", args, function)


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), text[1:-1], flags=re.DOTALL)


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def quote_name(name: object) -> str:
    """Write a column's name as a formula needs it."""
    text = str(name)
    return text if _PLAIN_NAME.fullmatch(text) and text not in _WORDS else _quote(text, "`")


def deparse(node: Node, exact: bool = False) -> str:
    """Write an expression with R's spacing. With `exact`, numbers keep all their digits."""
    op, value = node.op, node.value
    parts = [deparse(child, exact) for child in node.args]
    match op:
        case "name":
            return quote_name(value)
        case "constant":
            return _constant_text(value, exact)
        case "empty":
            return ""
        case "call":
            return f"{quote_name(value)}({', '.join(parts)})"
        case "=":
            return f"{value} = {parts[0]}"
        case "(":
            return f"({parts[0]})"
        case "$":
            return f"{parts[0]}${quote_name(value)}"
        case "[" | "[[":
            return f"{parts[0]}{op}{', '.join(parts[1:])}{']' * len(op)}"
        case "sum":
            return "".join(f" {sign} {part}" for sign, part in zip(value, parts, strict=True))[3:]
    if len(parts) == 1:
        return op + parts[0]
    return (op if op in _UNSPACED else f" {op} ").join(parts)


def _constant_text(value: str | float | bool, exact: bool) -> str:
    if isinstance(value, str):
        return _quote(value, '"')
    if isinstance(value, bool):
        return str(value).upper()
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if exact:
        return repr(value).removesuffix(".0")
    return format_number(value, digits=15)


def walk(node: Node) -> Iterator[Node]:
    """Yield a node and all below it, in reading order."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.args))


def names_in(node: Node) -> list[str]:
    """Return the distinct names that an expression reads, leaving out those of functions."""
    return list(dict.fromkeys(each.value for each in walk(node) if each.op == "name"))
