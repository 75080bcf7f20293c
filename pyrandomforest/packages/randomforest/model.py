"""`RandomForest`: its `predict`, and its printout as text and as HTML."""

import math
from html import escape
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

import pandas as pd

from pyrandomforest._util.arguments import choice, flag, named_arguments
from pyrandomforest._util.threads import thread_count
from pyrandomforest.data.schema import HOW_TO_CLASSIFY
from pyrandomforest.engine.settings import read_cutoff
from pyrandomforest.engine.storage import read_forest, without_rows, write_forest
from pyrandomforest.model.base import register_model
from pyrandomforest.model.forest import ForestModel
from pyrandomforest.model.prediction import (
    Prediction,
    Raster,
    _DaskFrame,
    _Options,
    _TableType,
    _WithNodes,
    _WithProximity,
    _WithTrees,
    on_any_data,
)
from pyrandomforest.packages.randomforest.fields import ForestFields, TestResults
from pyrandomforest.packages.randomforest.prediction import (
    Request,
    predict_out_of_bag,
    predict_rows,
)
from pyrandomforest.rbase.printing import format_number, format_numbers, format_table
from pyrandomforest.storage.state import State

if TYPE_CHECKING:
    import xarray

_LABEL_WIDTH = 36
_MAX_CLASSES_IN_HTML = 30

Entry = tuple[str, str | pd.DataFrame]


def _two_decimals(value: float) -> str:
    return format_number(round(float(value), 2))


def _scores(fields: ForestFields | TestResults) -> list[Entry]:
    """List the errors out of bag or on the test set, if they were measured."""
    is_test = isinstance(fields, TestResults)
    if fields.err_rate is not None:
        label = "Test set error rate" if is_test else "OOB estimate of  error rate"
        rate = _two_decimals(100 * fields.err_rate.iloc[-1, 0])
        return [(label, f"{rate}%"), ("Confusion matrix", fields.confusion)]
    if fields.mse is None or fields.rsq is None:
        return []
    mse, explained = fields.mse[-1], ("% Var explained", _two_decimals(100 * fields.rsq[-1]))
    if not is_test:
        return [("Mean of squared residuals", format_number(mse)), explained]
    # R's two decimals would show a small error as 0.
    return [("Test set MSE", format_number(mse, 3) if mse < 0.1 else _two_decimals(mse)), explained]


def _settings(rf: ForestFields) -> list[Entry]:
    return [
        ("Type of random forest", rf.type),
        ("Number of trees", str(rf.ntree)),
        ("No. of variables tried at each split", str(rf.mtry)),
    ]


def _errors(rf: ForestFields) -> list[Entry]:
    if rf._fitted.has_copies:
        return [("OOB estimate of  error rate", 'none, since sampling="up" copied rows')]
    return _scores(rf) + ([] if rf.test is None else _scores(rf.test))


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


class RandomForest(ForestFields):
    """A fitted forest, with R's fields as attributes. `rf["err.rate"]` works too.

    A field that does not apply, or that the fit did not ask for, is None.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), ntree=50, random_state=1)
    >>> rf.type, rf.engine, rf.mtry, rf["err.rate"].shape
    ('classification', 'parallel', 2, (50, 4))
    """

    _kind = "forest"

    @overload
    def predict(
        self, newdata: Raster, type: str = ..., **options: Unpack[_Options]
    ) -> "xarray.DataArray": ...
    @overload
    def predict(self, newdata: _DaskFrame, type: str = ..., **options: Unpack[_Options]) -> Any: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Literal["response", "class"] = ...,
        **options: Unpack[_Options],
    ) -> pd.Series: ...
    @overload
    def predict(
        self, newdata: Any = ..., type: _TableType = ..., **options: Unpack[_Options]
    ) -> pd.DataFrame: ...
    @overload
    def predict(
        self, newdata: Any = ..., type: str = ..., **options: Unpack[_WithTrees]
    ) -> Prediction: ...
    @overload
    def predict(
        self, newdata: Any = ..., type: str = ..., **options: Unpack[_WithProximity]
    ) -> Prediction: ...
    @overload
    def predict(
        self, newdata: Any = ..., type: str = ..., **options: Unpack[_WithNodes]
    ) -> Prediction: ...
    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: str = ...,
        norm_votes: bool = ...,
        predict_all: bool = ...,
        proximity: bool = ...,
        nodes: bool = ...,
        cutoff: Any = ...,
        *,
        n_jobs: int | None = ...,
    ) -> Any: ...
    @named_arguments
    @on_any_data
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        norm_votes: bool = True,
        predict_all: bool = False,
        proximity: bool = False,
        nodes: bool = False,
        cutoff: Any = None,
        *,
        n_jobs: int | None = None,
    ) -> Any:
        """Predict `newdata` or, without it, return the out-of-bag predictions.

        Columns are matched by name and levels by label. A row with a missing predictor gets a
        missing prediction, unless the forest was fitted with `na_learn` or `na_roughfix`.

        A tied vote goes to the first of the tied classes. The exception is a forest grown on R's
        stream: while `set_seed` is in force, it settles a tie at random, as R does.

        With `predict_all`, `proximity` or `nodes`, the result is a `Prediction`, which holds the
        extra tables beside the predictions.

        Args:
            newdata: The rows to predict, as a DataFrame, array or dict. One row can be a Series or
                a dict. A Dask DataFrame gives a lazy result, and an xarray raster gives a map.
            type: "response" gives a Series of predictions on the index of `newdata`. For a
                classifier, "prob" and "vote" give a DataFrame with a column of votes for each
                class.
            norm_votes: Whether "vote" gives shares of the votes. If not, it gives counts.
            predict_all: Whether to add each tree's prediction, as `individual`.
            proximity: Whether to add how often each pair of rows falls in the same leaf.
            nodes: Whether to add the leaf that each row falls into in each tree.
            cutoff: The classes' cutoffs, as in `randomForest`, in place of those of the fit.
            n_jobs: The most threads to use. By default, one for each core, or one for each Dask
                partition.

        >>> from pyrandomforest import load_dataset, randomForest
        >>> iris = load_dataset("iris")
        >>> rf = randomForest("Species ~ .", iris, ntree=50, random_state=1)
        >>> rf.predict(iris.iloc[[0, 100]]).tolist()
        ['setosa', 'virginica']
        """
        model = ForestModel(self, self._fitted)
        classes = model.response.levels
        kind = choice("type", type, ["response", "class", "prob", "vote", "votes"])
        by_class = kind not in ("response", "class")
        if by_class and not classes:
            raise ValueError(
                f"type={type!r} is for classification, but the response was numeric, so this "
                f"forest is a regression. {HOW_TO_CLASSIFY}"
            )
        request = Request(
            by_class=by_class,
            shares=flag("norm_votes", norm_votes) or kind == "prob",
            predict_all=flag("predict_all", predict_all),
            proximity=flag("proximity", proximity),
            nodes=flag("nodes", nodes),
            cutoff=None if cutoff is None else read_cutoff(cutoff, classes),
            n_jobs=thread_count(n_jobs),
        )
        if newdata is None:
            return predict_out_of_bag(model, request)
        return predict_rows(model, newdata, request)

    def __repr__(self) -> str:
        lines = ["", "Call:", f" {self.call} "]
        lines += [f"{label:>{_LABEL_WIDTH}}: {value}" for label, value in _settings(self)] + [""]
        for label, value in _errors(self):
            if isinstance(value, str):
                lines.append(f"{label:>{_LABEL_WIDTH - 1}}: {value}")
            else:
                cells = map(format_numbers, value.to_numpy(float).T)
                lines += [f"{label}:", format_table(value.index, value.columns, cells)]
        if self.coefs is not None:
            intercept, slope = map(format_number, self.coefs)
            lines += ["  Bias correction applied:", f"  Intercept:  {intercept} "]
            lines.append(f"      Slope:  {slope} ")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        entries = [*_settings(self), ("Engine", self.engine), *_errors(self)]
        if self.coefs is not None:
            intercept, slope = map(format_number, self.coefs)
            entries.append(("Bias correction", f"intercept {intercept}, slope {slope}"))
        rows = "".join(
            f'<tr><th style="text-align:right;vertical-align:top">{_html_text(label)}</th>'
            '<td style="text-align:left">'
            f"{_html_text(value) if isinstance(value, str) else _html_table(value)}</td></tr>"
            for label, value in entries
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><code>{_html_text(self.call)}</code></p><table>{rows}</table></div>"
        )

    def _without_rows(self) -> Self:
        return self.__class__(without_rows(self._fitted))

    def _write(self, state: State) -> None:
        write_forest(self._fitted, state)

    @classmethod
    def _read(cls, state: State) -> Self:
        return cls(read_forest(state))


register_model(RandomForest, lambda rf: ForestModel(rf, rf._fitted))
