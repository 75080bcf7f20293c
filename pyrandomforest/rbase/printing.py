"""Numbers and tables as R prints them."""

import math
from collections.abc import Iterable, Sequence

LINE_WIDTH = 80


def _significant(value: float, digits: int) -> tuple[int, int]:
    """Return how many digits the value needs, at most `digits`, and its power of ten."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return max(1, len(mantissa.replace(".", "").rstrip("0"))), int(exponent)


def format_numbers(values: Iterable[float], digits: int = 7) -> list[str]:
    """Format a column: the same decimals throughout, or exponents where they are shorter."""
    numbers = [float(value) + 0.0 for value in values]
    finite = [value for value in numbers if math.isfinite(value)] or [0.0]
    needs = [_significant(value, digits) for value in finite]
    fixed = f".{max(0, *(count - 1 - power for count, power in needs))}f"
    scientific = f".{max(count for count, _ in needs) - 1}e"
    style = min(fixed, scientific, key=lambda spec: max(len(format(v, spec)) for v in finite))
    special = {"nan": "NaN", "inf": "Inf", "-inf": "-Inf"}
    return [special.get(str(value)) or format(value, style) for value in numbers]


def format_number(value: float, digits: int = 7) -> str:
    """Format one number."""
    return format_numbers([value], digits)[0]


def significant(values: Iterable[float], digits: int) -> list[str]:
    """Format a column after rounding each value, as R's `format(signif(x, digits))` does."""

    def rounded(value: float) -> float:
        if not 1e-290 < abs(value) < 1e290:
            return value
        places = digits - 1 - math.floor(math.log10(abs(value)))
        scale = 10.0 ** abs(places)
        return round(value * scale) / scale if places >= 0 else round(value / scale) * scale

    return format_numbers(map(rounded, values), max(digits, 7))


def right_aligned(cells: Iterable[str]) -> list[str]:
    """Pad cells on the left to one width."""
    cells = list(cells)
    width = max(map(len, cells), default=0)
    return [cell.rjust(width) for cell in cells]


def format_names(names: Sequence[str]) -> list[str]:
    """Lay text out in lines, as R prints a vector of it."""
    width, stub = max(map(len, names)), len(f"[{len(names)}]")
    step = max(1, (LINE_WIDTH - stub) // (width + 1))
    return [
        " ".join([f"[{first + 1}]".rjust(stub), *(n.ljust(width) for n in names[first:][:step])])
        for first in range(0, len(names), step)
    ]


def format_table(
    row_names: Iterable[object], column_names: Iterable[object], columns: Iterable[Sequence[str]]
) -> str:
    """Lay out formatted columns, going on in a new block where a line would be too long."""
    stubs = ["", *map(str, row_names)]
    stub_width = max(map(len, stubs))
    blocks: list[list[str]] = []
    for name, column in zip(column_names, columns, strict=True):
        cells = [str(name), *column]
        width = 1 + max(map(len, cells))
        if not blocks or len(blocks[-1][0]) + width >= LINE_WIDTH:
            blocks.append([stub.ljust(stub_width) for stub in stubs])
        blocks[-1] = [
            line + cell.rjust(width) for line, cell in zip(blocks[-1], cells, strict=True)
        ]
    return "\n".join(line for block in blocks for line in block)
