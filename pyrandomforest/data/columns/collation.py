# ruff: noqa: RUF001
"""The order of text in R under en_US.UTF-8, which is ICU's root collation, on any machine.

Texts are compared by their base characters, then by their accents, and then by case. The tables
are in the order that R's `sort` gives. A character that they lack goes by its code point: a symbol
after the listed symbols, and a letter after the listed letters.
"""

import unicodedata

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
    """Return what a character adds to the keys of base characters, of accents and of case."""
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
