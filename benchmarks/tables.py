"""A run's tables: as Markdown, and as CSV files in its folder."""

import re
from numbers import Integral

import pandas as pd


def _cell(value):
    if pd.isna(value):
        return ""
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, Integral) or value >= 100 else f"{value:#.3g}"


def markdown(table):
    lines = [["", *table.columns], ["---"] + ["--:"] * table.shape[1]]
    lines += [[name, *map(_cell, row)] for name, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def path(folder, title):
    return folder / ("-".join(re.findall(r"\w+", title.lower())) + ".csv")


def save(folder, title, table):
    table.to_csv(path(folder, title))


def load(folder, title):
    return pd.read_csv(path(folder, title), index_col=0)
