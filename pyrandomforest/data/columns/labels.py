# ruff: noqa: RUF001
"""Labels, which name columns and levels: their plain form, when two match, and how they sort.

Text sorts as in R under en_US.UTF-8, which is ICU's root collation, on any machine: by its base
characters, then by accents, and then by case. The tables are in the order that R's `sort` gives. A
character that they lack goes by its code point, after the listed symbols or the listed letters.
"""

import datetime
import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from pyrandomforest._util.messages import listing, suggestion

Label = str | int | float | bool

MAX_LEVELS = 1024
EXACT_INTEGERS = 2**53  # Up to here every integer is a double.
NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_TRUTH = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}


def as_label(value: object) -> Label:
    """Return the plain value that names a level or a column. As in R, 3.0 is 3."""
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, also of an enum or a NumPy string.
    if isinstance(value, float):
        return _number_label(float(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return str(pd.Timedelta(value))
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return _number_label(float(value))
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, tuple):
        return ".".join(str(as_label(part)) for part in value if part != "")
    if isinstance(value, np.datetime64 | datetime.date):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return str(value)


def _number_label(value: float) -> Label:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if not value.is_integer() and float(f"{value:.10g}") != value:
        # R's labels have 15 digits, so 0.1 + 0.2 is 0.3. A float32 has fewer to give.
        single = np.float32(value)
        value = float(str(single) if float(single) == value else f"{value:.15g}")
    return int(value) if value.is_integer() and abs(value) <= EXACT_INTEGERS else value


def r_labels(labels: Iterable[Label]) -> list[str]:
    """Return labels as R's text, in which True is "TRUE"."""
    return [str(label).upper() if isinstance(label, bool) else str(label) for label in labels]


def spelling_key(text: str) -> str:
    """Normalise a text's case, spaces, Unicode form and final stop, to detect respellings."""
    key = unicodedata.normalize("NFKD", " ".join(text.split())).casefold()
    if not key.isprintable():
        key = "".join(filter(str.isprintable, key))
    return key.removesuffix(".") or key


def two_spellings(first: str, second: str) -> str:
    """Show two spellings of one label, with escapes if they would look the same."""
    alike = unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second)
    return f"{first!a:.80} and {second!a:.80}" if alike else f"{first!r:.80} and {second!r:.80}"


def _respelled(labels: Iterable[Label], levels: Sequence[Label]) -> str:
    """Return a sentence if some label is another spelling of a level, or else ""."""
    exact = set(levels)
    known = {spelling_key(level): level for level in levels if isinstance(level, str)}
    for label in labels:
        if isinstance(label, str) and label not in exact and spelling_key(label) in known:
            level = known[spelling_key(label)]
            pair = two_spellings(label, level)
            return f" {pair} are two spellings of one label. Did you mean {level!r:.80}?"
    return ""


def refuse_respelled(what: str, labels: Iterable[Label], levels: Sequence[Label]) -> None:
    """Raise if a label is another spelling of a level, even where new labels are allowed."""
    if levels and (fault := _respelled(labels, levels)):
        raise ValueError(f"{what} does not spell its labels as the fit did.{fault}")


def _spelled(text: str) -> Label | None:
    """Return the number or truth value that a text spells."""
    if len(text) < 400 and NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else as_label(float(text))
    return _TRUTH.get(text)


def match_labels(labels: Iterable[Label], levels: Sequence[Label]) -> list[int]:
    """Return each label's position among the levels, or -1.

    Text matches a number that it spells, so 3, 3.0 and "3" are one level. Two texts must be equal.
    """
    exact: dict[Label | None, int] = {level: place for place, level in enumerate(levels)}
    spelled: dict[Label | None, int] | None = None
    places = []
    for label in labels:
        if label in exact:
            places.append(exact[label])
        elif isinstance(label, str):
            places.append(exact.get(_spelled(label), -1))
        else:
            if spelled is None:
                spelled = {}
                for place, level in enumerate(levels):
                    if isinstance(level, str):  # With both "1" and "01", 1 matches neither.
                        value = _spelled(level)
                        spelled[value] = -1 if value in spelled else place
            places.append(spelled.get(label, -1))
    return places


def near_match(word: object, known: Iterable[object]) -> str:
    """Suggest a known name, unless the search for one would be slow."""
    return suggestion(word, known) if len(str(word)) <= 200 else ""


def unknown_labels(what: str, unknown: Sequence[Label], levels: Sequence[Label], noun: str) -> str:
    """Return the message for labels that are not among the levels, with a suggestion."""
    message = f"{what} holds {listing(unknown)}, not among the {noun} {listing(levels, 12)}."
    if isinstance(unknown[0], str) != any(isinstance(level, str) for level in levels):
        now, before = ("text", "numbers") if isinstance(unknown[0], str) else ("numbers", "text")
        return f"{message} It holds {now}, and the {noun} are {before}: give labels, not codes."
    hint = near_match(unknown[0], levels) if isinstance(unknown[0], str) else ""
    return message + (_respelled(unknown, levels) or hint)


def repeated(names: Iterable[Label]) -> list[str]:
    """Return the names that occur more than once. The name 1 is the name "1"."""
    return [name for name, count in Counter(map(str, names)).items() if count > 1]


SYMBOLS = (
    "\t\n\v\f\r _-‐‒–—―・,、;:!¡?¿.。·'‹›\"«»()[]{}「」『』【】‖§¶@*/\\&#%‰‱†‡•‣‧′‵‸"
    "`´^¯¨¸ʹʺ°©®←→↑↓↔+±÷×<=>¬|¦~−⁄√∛∜∝∞≈≤≥"
)
LETTERS = (
    "ー¤¢$£¥₡₦₩₪₫€₭₮₱₲₴₵₸₹₺₼₽₾₿0123456789"
    "abɓcdɖɗeǝəɛfƒgɣhʻiıɨjkƙlmnɲŋoɔpqĸrsʃtŧuʉvwxyƴzƶʒþʼ"
    "αβγδεζηθικλμνξοπρστυφχψω"
    "аәбвгғдђҙеєжҗзѕиійјкқҡлљмнңњоөпрсҫтћуүұфхҳһцчҷџшщъыьэюя"
)
# The last is no accent: it makes a ligature follow every accented form of its letters.
_ACCENTS = (
    "\u0332\u0313\u0314\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327"
    "\u0328\u0304\u0335\u0309\u030f\u0311\u031b\u0323\u0324\u0325\u0326\u032d\u032e\u0330\u0331"
    "\u036f"
)
# Characters that sort as others do, though Unicode does not decompose them.
_EXPANSIONS = {
    "æ": "a\u036fe",
    "œ": "o\u036fe",
    "ß": "s\u036fs",
    "ð": "d\u036f",
    "ґ": "г\u036f",
    "ø": "o\u0338",
    "đ": "d\u0335",
    "ħ": "h\u0335",
    "ł": "l\u0335",
    **{quote: "'" + chr(0x363 + place) for place, quote in enumerate("‘’‚‛")},
    **{quote: '"' + chr(0x363 + place) for place, quote in enumerate("“”„‟")},
}
_KATAKANA, _TO_HIRAGANA = range(0x30A1, 0x30F7), -0x60
_BASES = {base: chr(rank) for rank, base in enumerate(SYMBOLS + "\ufffe" + LETTERS + "\uffff", 1)}


def _weights(character: str) -> tuple[str, str, str]:
    """Return a character's three collation keys: for its base character, accents and case."""
    lower = character.lower()
    case = "1" if lower == character else "3"
    if lower in _BASES:
        return _BASES[lower], "\0", case
    if unicodedata.combining(character):
        known = character in _ACCENTS
        return "", chr(1 + _ACCENTS.index(character)) if known else character, "1"
    if character == "ς":
        return _BASES["σ"], "\0", "5"
    category = unicodedata.category(character)
    if category in ("Cc", "Cf") or character == "\ufe0f":
        return "", "", ""
    if lower in _EXPANSIONS:
        parts = _EXPANSIONS[lower].upper() if case == "3" else _EXPANSIONS[lower]
    elif ord(character) in _KATAKANA:
        parts = chr(ord(character) + _TO_HIRAGANA)
    else:
        parts = unicodedata.normalize("NFKD", character)
    if parts == character:
        return _BASES["\uffff" if category[0] in "LMN" else "\ufffe"] + lower, "\0", case
    bases, accents, cases = map("".join, zip(*map(_weights, parts), strict=True))
    if lower not in _EXPANSIONS and parts != unicodedata.normalize("NFD", character):
        cases = cases.replace("1", "2").replace("3", "4")  # A variant form, as ² is of 2.
    return bases, accents, cases


class _Weights(dict[int, str]):
    """A table for `str.translate` that fills as characters are met."""

    def __init__(self, level: int) -> None:
        self.level = level

    def __missing__(self, code: int) -> str:
        self[code] = _weights(chr(code))[self.level]
        return self[code]


_LEVELS = [_Weights(level) for level in range(3)]


def text_order(text: str) -> tuple[str, ...]:
    """Return the key that sorts text as R does. Only equal texts have equal keys."""
    composed = unicodedata.normalize("NFC", text)
    return (*map(composed.translate, _LEVELS), text)
