"""Run the benchmark's sections, and print their tables as Markdown."""

import sys

from parity.benchmark.sections import SECTIONS


def _cell(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def markdown(table):
    lines = [["", *table.columns], ["---"] + ["--:"] * table.shape[1]]
    lines += [[name, *map(_cell, row)] for name, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        for title, table in SECTIONS[name]():
            print(f"{title}\n\n{markdown(table)}\n", flush=True)
