"""The printout of a `train` fit."""

import re
from typing import Any

import pandas as pd

from pyrandomforest.companions.caret.grid import formatted, r_name
from pyrandomforest.companions.caret.methods import METHODS
from pyrandomforest.rbase.printing import LINE_WIDTH

_SIZES_SHOWN = 6
_RULES = {"oneSE": " the one SE rule", "tolerance": " a tolerance rule"}


def _wrapped(text: str) -> str:
    """Break long text as caret does: before the last space but one that a line has room for."""
    pieces = []
    while len(text) > LINE_WIDTH:
        spaces = [found.start() for found in re.finditer(r"\s", text[:LINE_WIDTH])]
        if len(spaces) < 2 or not spaces[-2]:
            break
        pieces.append(text[: spaces[-2]])
        text = text[spaces[-2] :]
    return "\n".join([*pieces, text])


def _sizes(fit: Any) -> list[str]:
    rows, columns, classes = fit._n_samples, len(fit._schema.inputs), fit._schema.classes
    width = len(str(max(rows, columns)))
    plural = "s" * (columns > 1 and len(str(columns)) == width)  # R's own rule.
    lines = [f"{rows:>{width}} samples", f"{columns:>{width}} predictor{plural}"]
    quoted = ", ".join(f"'{label}'" for label in classes)
    return lines + [f"{len(classes):>{width}} classes: {quoted} "] * bool(classes)


def _preparation(fit: Any) -> list[str]:
    lines, control = ["No pre-processing"], fit.control
    if fit.preProcess is not None:
        steps = ", ".join(f"{name} ({count})" for name, count in fit.preProcess._counts() if count)
        lines = [_wrapped(f"Pre-processing: {steps or ' (None)'}") + " "]
    if control.resamples:
        sizes = list(map(str, fit._sample_sizes))
        shown = ", ".join(sizes[:_SIZES_SHOWN] + ["..."] * (len(sizes) >= _SIZES_SHOWN))
        lines += [f"Resampling: {control.description} ", f"Summary of sample sizes: {shown} "]
    elif control.method == "none":
        lines.append("Resampling: None ")
    if control.sampling:
        when = " prior to pre-processing" * (fit.preProcess is not None)
        lines += [
            f"Addtional sampling using {control.sampling}-sampling{when}",
            "",
        ]  # R's spelling.
    return lines


def _table(results: pd.DataFrame) -> list[str]:
    """Lay out columns from the left, going on in a new block where a line would be too long."""
    blocks: list[list[str]] = []
    for name, values in results.items():
        cells = [name, *formatted(values.tolist())]
        cells = ["  " + cell.ljust(max(map(len, cells))) for cell in cells]
        if blocks and len(blocks[-1][0] + cells[0]) < LINE_WIDTH:
            blocks[-1] = list(map(str.__add__, blocks[-1], cells))
        else:
            blocks.append(cells)
    return [line for block in blocks for line in block]


def _outcome(fit: Any) -> list[str]:
    results, parameters = fit.results, list(METHODS[fit.method].parameters)
    if results.empty:
        return []
    best = {name: formatted(fit.bestTune[name].tolist())[0] for name in parameters}
    varied = [name for name in results if name in parameters and results[name].nunique() > 1]
    held = "\n".join(
        f"Tuning parameter '{r_name(name)}' was held constant at a value of {best[name]}"
        for name in parameters
        if name not in varied
    )
    if not varied:
        return ["Resampling results:", "", *_table(results[fit.perfNames]), "", _wrapped(held)]
    order = results[varied].apply(lambda v: pd.factorize(v, sort=v.dtype.kind in "if")[0])
    shown = results.loc[order.sort_values(varied).index, varied + fit.perfNames]
    end = f"the {'largest' if fit.maximize else 'smallest'} value"
    *others, last = (f"{r_name(name)} = {value}" for name, value in best.items())
    final = f"values used for the model were {', '.join(others)} and" if others else ""
    return [
        "Resampling results across tuning parameters:",
        "",
        *_table(shown.rename(columns={name: r_name(name) for name in varied})),
        "",
        *([_wrapped(held)] if held else []),
        f"{fit.metric} was used to select the optimal model using "
        f"{_RULES.get(fit.control.selectionFunction, end)}.",
        _wrapped(f"The final {final or 'value used for the model was'} {last}."),
    ]


def train_text(fit: Any) -> str:
    lines = [f"{METHODS[fit.method].label} ", "", *_sizes(fit), ""]
    return "\n".join([*lines, *_preparation(fit), *_outcome(fit)])
