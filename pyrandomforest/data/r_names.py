"""Column names as R's `read.csv` and `data.frame` rewrite them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

_RESERVED = {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_RESERVED |= {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
_RESERVED |= {f"NA_{kind}_" for kind in ("integer", "real", "character", "complex")}
_BLANK_HEADER = re.compile(r"Unnamed: \d+")  # As pandas reads one.


def make_name(text: str) -> str:
    """Return R's `make.names(text)` in a UTF-8 locale.

    >>> [make_name(text) for text in ("wind speed", "2nd", "in")]
    ['wind.speed', 'X2nd', 'in.']
    """

    def is_kept(letter: str) -> bool:
        category = unicodedata.category(letter)
        return letter in "._" or category[0] == "L" or category in ("Nd", "Nl")

    if not (text[:1].isalpha() or (text[:1] == "." and not text[1:2].isdecimal())):
        text = "X" + text
    name = "".join(letter if is_kept(letter) else "." for letter in text)
    return name + "." * (name in _RESERVED)


def r_name_places(names: Sequence[object], wanted: Collection[str]) -> dict[str, int]:
    """Find the wanted names that the table lacks among those that R would give its columns.

    A name that two columns would get is not found, nor is one whose column is wanted as it is.
    """
    made = {
        place: make_name("" if _BLANK_HEADER.fullmatch(name) else name)
        for place, name in enumerate(names)
        if isinstance(name, str)
    }
    counts = Counter(made.values())
    needed = set(wanted)
    return {
        name: place
        for place, name in made.items()
        if counts[name] == 1 and name in needed and names[place] not in needed
    }
