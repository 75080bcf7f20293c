"""A forest as text, in R's layout, and as HTML for a notebook."""

import math
from html import escape

import pandas as pd

from pyrandomforest.forest.results import ForestFields, TestResults
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table

_LABEL_WIDTH = 36
_MAX_CLASSES_IN_HTML = 30

Entry = tuple[str, str | pd.DataFrame]


def _two_decimals(value: float) -> str:
    return format_number(round(float(value), 2))


def _regression(fields: ForestFields | TestResults, test: bool) -> list[Entry]:
    if fields.mse is None or fields.rsq is None:
        return []
    mse = fields.mse[-1]
    if not test:
        entry = "Mean of squared residuals", format_number(mse)
    else:
        # R's two decimals would show a small error as 0.
        entry = "Test set MSE", format_number(mse, 3) if mse < 0.1 else _two_decimals(mse)
    return [entry, ("% Var explained", _two_decimals(100 * fields.rsq[-1]))]


def _classification(fields: ForestFields | TestResults, test: bool) -> list[Entry]:
    if fields.err_rate is None or fields.confusion is None:
        return []
    label = "Test set error rate" if test else "OOB estimate of  error rate"
    rate = _two_decimals(100 * fields.err_rate.iloc[-1, 0])
    return [(label, f"{rate}%"), ("Confusion matrix", fields.confusion)]


def _settings(rf: ForestFields) -> list[Entry]:
    return [
        ("Type of random forest", rf.type),
        ("Number of trees", str(rf.ntree)),
        ("No. of variables tried at each split", str(rf.mtry)),
    ]


def _errors(rf: ForestFields) -> list[Entry]:
    if rf._fitted.has_copies:
        return [("OOB estimate of  error rate", 'none, since sampling="up" copied rows')]
    describe = _regression if rf.type == "regression" else _classification
    return describe(rf, False) + ([] if rf.test is None else describe(rf.test, True))


def _cells(table: pd.DataFrame) -> list[list[str]]:
    return [format_numbers(column) for column in table.to_numpy(float).T]


def as_text(rf: ForestFields) -> str:
    lines = ["", "Call:", f" {rf.call} "]
    lines += [f"{label:>{_LABEL_WIDTH}}: {value}" for label, value in _settings(rf)] + [""]
    for label, value in _errors(rf):
        if isinstance(value, str):
            lines.append(f"{label:>{_LABEL_WIDTH - 1}}: {value}")
        else:
            lines += [f"{label}:", format_table(value.index, value.columns, _cells(value))]
    if rf.coefs is not None:
        intercept, slope = map(format_number, rf.coefs)
        lines += ["  Bias correction applied:", f"  Intercept:  {intercept} "]
        lines.append(f"      Slope:  {slope} ")
    return "\n".join(lines)


def _html_text(value: object) -> str:
    # MathJax reads a pair of dollars as mathematics only within one run of text.
    return escape(str(value)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _html_table(table: pd.DataFrame) -> str:
    if len(table) > _MAX_CLASSES_IN_HTML:
        return f"{len(table):,} classes: see <code>confusion</code>"
    head = "".join(f"<th>{_html_text(name)}</th>" for name in table.columns)
    rows = "".join(
        f"<tr><th>{_html_text(name)}</th>"
        + "".join(f"<td>{count:,.0f}</td>" for count in row[:-1])
        + f"<td>{'' if math.isnan(row[-1]) else f'{row[-1]:.3f}'}</td></tr>"
        for name, row in zip(table.index, table.to_numpy(float), strict=True)
    )
    return f"<table><tr><th>true / predicted</th>{head}</tr>{rows}</table>"


def as_html(rf: ForestFields) -> str:
    entries = [*_settings(rf), ("Engine", rf.engine), *_errors(rf)]
    if rf.coefs is not None:
        intercept, slope = map(format_number, rf.coefs)
        entries.append(("Bias correction", f"intercept {intercept}, slope {slope}"))
    rows = "".join(
        f'<tr><th style="text-align:right;vertical-align:top">{_html_text(label)}</th>'
        '<td style="text-align:left">'
        f"{_html_text(value) if isinstance(value, str) else _html_table(value)}</td></tr>"
        for label, value in entries
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><code>{_html_text(rf.call)}</code></p><table>{rows}</table></div>"
    )
