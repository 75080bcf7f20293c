# ruff: noqa: RUF001
"""The order of text against R's, which uses ICU's root collation in en_US.UTF-8 and C.UTF-8."""

import random
import string

import pytest

from parity.r import run_r
from pyrandomforest.data.columns.labels import LETTERS, SYMBOLS, text_order

ACCENTED = "àáâãäåæçèéêëìíîïðñòóôõöøùúûüýÿāăąćčďđēėęěğħīįłľńňőœřśşšţťūůűźżžșțơưạếệß"
ALPHABETS = {
    "ASCII": string.ascii_letters + string.digits + string.punctuation + " ",
    "few characters": "aAbB1 -+_.é",
    "accents": (ACCENTED + "aeiousdlz") + (ACCENTED + "aeiousdlz").upper(),
    "ligatures": "aeosAEOSæÆœßøØäöéå",
    # ICU takes a middle dot after an l for an accent.
    "the tables": (SYMBOLS + LETTERS + LETTERS.upper()).replace("·", ""),
    "quotes": "ab'\"‘’‚‛“”„‟",
    "Greek and Cyrillic": "αάΑβεέσςΣωώеёЕЁийЙіїгґяЯ",
    "variant forms": "12²½aA \u00a0µμ…ｂb.",
    "East Asian": "かがカきキあ가나한東京大阪北男女a1",
}


@pytest.mark.parametrize("name", ALPHABETS)
def test_random_labels_are_sorted_as_in_R(name):
    rng = random.Random(name)
    labels = ["".join(rng.choices(ALPHABETS[name], k=rng.randint(1, 5))) for _ in range(1500)]
    labels = sorted(set(labels), key=text_order)
    points = ",\n".join(f"c({', '.join(str(ord(c)) for c in label)})" for label in labels)
    script = f"""
        x <- sapply(list({points}), intToUtf8)
        falls <- which(x[-1] < x[-length(x)])
        cat(icuGetCollate(), falls)
    """
    collation, *falls = run_r(script).split()
    assert collation == "root"
    assert [labels[int(place) - 1 : int(place) + 1] for place in falls] == []
