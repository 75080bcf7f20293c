"""Detecting text columns that are not categories, but misread numbers, dates or identifiers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from pyrandomforest._util.messages import listing
from pyrandomforest.data.columns.column import Column, as_factor, drop_unused
from pyrandomforest.data.columns.labels import NUMBER, Label, spelling_key, two_spellings

MAX_TEXT_VALUES = 53

_FEW = 5  # As for R's response, up to five distinct numbers may well be categories.
_SAMPLE = 2000  # Distinct values enough to tell what a refused column is.
_MISSING = {"na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n"}
_MARK = re.compile(r"[\W_]*|#[A-Z/0]+[!?]?")  # Punctuation, or a spreadsheet's error.
_SEPARATED = re.compile(r"[-+\u2212]?\d+(?:[.,'\u2019\s]\d{3})*(?:[.,]\d+)?(?:[eE][-+]?\d+)?")
_UNITS = "$€£¥%()' \u00a0"
_DAY, _WORD, _GAP = r"\d\d?(?:st|nd|rd|th|er)?", r"[^\W\d_]{3,10}", r"(?:[-/.,\s]*|\sde\s|\sof\s)"
_ENGLISH_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_DATE_FORMS = (
    r"\d{1,4}(?P<sign>[-/.]) ?(?:\d\d?|[A-Za-z]{3})(?P=sign) ?\d{1,4}",
    # With a full year, any word may be the month, so that other languages count too.
    rf"(?:{_DAY}{_GAP}{_WORD}|{_WORD}{_GAP}{_DAY}[-/.,\s]){_GAP}(?:1[89]|20)\d\d",
    rf"\d{{1,4}}{_GAP}{_ENGLISH_MONTH}{_GAP}\d\d?",
    rf"{_ENGLISH_MONTH}{_GAP}{_DAY}[-/.,\s]+\d\d",
    rf"{_ENGLISH_MONTH}\s+\d\d? \d\d:\d\d",
    r"\d{4}[\u5e74\ub144] ?\d\d?[\u6708\uc6d4] ?\d\d?[\u65e5\uc77c]",
)
# A weekday may come before the date, and a time after it.
_DATE = re.compile(rf"(?:{_WORD}[.,]*\s)?(?:{'|'.join(_DATE_FORMS)})(?:[T ,:].*)?")

_REMEDIES = {
    "marks": "Numbers read as text because of stray marks: {}. Name the marks in read_csv's "
    'na_values=, or use pd.to_numeric(column, errors="coerce").',
    "separators": "Numbers read as text because of a decimal comma, a thousands separator or a "
    "unit: {}. Use read_csv's decimal= or thousands=, or remove the signs and use pd.to_numeric.",
    "numbers": "Numbers stored as text: {}. Convert them with pd.to_numeric.",
    "dates": "Dates stored as text: {}. Convert them with pd.to_datetime.",
    "identifiers": f"Text with more than {MAX_TEXT_VALUES} distinct values, which is usually an "
    "identifier: {}. Leave such columns out.",
    "spaces": "Labels that differ only by spaces: {}. Use .str.strip().",
    "case": "Labels that differ only by case: {}. Use .str.lower().",
    "form": "One label in two spellings: {}. Make them one with .replace().",
    "accents": "Labels that differ only in how their accents are encoded: {}. "
    'Use .str.normalize("NFC").',
}


class TextFaults:
    """Collects the text columns that should not become factors, so that one error lists all."""

    def __init__(self) -> None:
        self.found: defaultdict[str, list[str]] = defaultdict(list)

    def inspect(self, name: Label, column: Column) -> None:
        """Check a column that is about to become a factor."""
        self._note(name, text_fault(column) if column.kind == "text" else _spelling_fault(column))

    def inspect_spelling(self, name: Label, column: Column) -> None:
        """Check only that no label has two spellings, for a column that may hold any text."""
        self._note(name, _spelling_fault(column))

    def _note(self, name: Label, fault: tuple[str, str] | None) -> None:
        if fault and (item := f"{name!r} ({fault[1]})") not in self.found[fault[0]]:
            self.found[fault[0]].append(item)

    def refuse(self) -> None:
        if self.found:
            lines = [
                _REMEDIES[key].format(listing(items, 20, str)) for key, items in self.found.items()
            ]
            if self.found.keys() != {"accents"}:
                lines.append("If the values really are categories, say so with factor(column).")
            raise ValueError("\n".join(lines))


def read_groups(column: Column, what: str) -> Column:
    """Read classes or strata as a factor of the labels in use. Refuse two spellings of one."""
    faults = TextFaults()
    faults.inspect_spelling(what, column)
    faults.refuse()
    return drop_unused(as_factor(column))


def _examples(values: Iterable[str]) -> str:
    return listing([value[:40] for value in values], most=3)


def text_fault(column: Column) -> tuple[str, str] | None:
    """Return what is wrong with a text column, as a key of `_REMEDIES` and examples; or None."""
    count = len(column.levels)
    step = count // _SAMPLE + 1
    if all(NUMBER.fullmatch(str(level).strip()) for level in column.levels[1::step][:3]):
        step = 1  # Among numbers, every stray is worth finding.
    levels = [str(level) for level in column.levels[::step]]
    rows = dict(zip(levels, column.counts()[::step].tolist(), strict=True))
    numbers = [level for level in levels if NUMBER.fullmatch(level.strip())]
    others = [level for level in levels if not NUMBER.fullmatch(level.strip())]
    marks = [level for level in others if _is_mark(level.strip())]
    words = [level for level in others if not _is_mark(level.strip())]
    many = count > MAX_TEXT_VALUES

    if words and all(_SEPARATED.fullmatch(word.strip()) for word in words):
        return "separators", _examples(words[:1])
    if words and len(levels) > _FEW and all(map(_has_unit, words)):
        return "separators", _examples(words[:1])
    if marks and not words and numbers:
        if len(numbers) > 1 or 2 * rows[numbers[0]] >= len(column.values):
            return "marks", _examples(marks)
    elif words:
        strays = sum(map(rows.__getitem__, words))
        among_codes = len(numbers) > 2 * _FEW and 20 * strays <= len(column.values)
        decimals = len(numbers) > _FEW and any(float(number) % 1 for number in numbers)
        if among_codes or (decimals and 5 * strays <= len(column.values)):
            return "marks", _examples(words + marks)
    if not others and (many or (len(levels) > _FEW and any(float(v) % 1 for v in numbers))):
        return "numbers", f"{count:,} distinct values"
    if len(words) > _FEW and not numbers and all(_DATE.fullmatch(word.strip()) for word in words):
        return "dates", _examples(words[:1])
    if many:
        return "identifiers", f"{count:,} distinct values"
    return _spelling_fault(column)


def _spelling_fault(column: Column) -> tuple[str, str] | None:
    """Find one label in two spellings. A factor's levels may differ by spaces or case."""
    if not column.labelled or not any(isinstance(level, str) for level in column.levels):
        return None
    keys: dict[str, Callable[[str], str]] = {
        "accents": lambda text: unicodedata.normalize("NFC", text)
    }
    if column.kind == "text":
        keys |= {"spaces": lambda text: " ".join(text.split()), "case": str.casefold}
        keys["form"] = spelling_key
    labels = [level for level in column.used_levels() if isinstance(level, str)]
    for fault, key in keys.items():
        seen: dict[str, str] = {}
        for label in labels:
            if (twin := seen.setdefault(key(label), label)) != label:
                return fault, two_spellings(twin, label)
    return None


def _is_mark(text: str) -> bool:
    return text.lower() in _MISSING or bool(_MARK.fullmatch(text))


def _has_unit(text: str) -> bool:
    return bool(_SEPARATED.fullmatch(text.lstrip("-").strip(_UNITS)))
