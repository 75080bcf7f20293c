"""`plot`, on which each kind of result registers its own picture."""

import functools
import sys
from collections.abc import Callable
from functools import singledispatch
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def invisible(function: Function) -> Function:
    """Make a notebook leave out what a plotting call returns, unless a variable holds it."""

    @functools.wraps(function)
    def draw(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        if shell and result is not None and kwargs.get("plot", True):
            _hide_in_this_cell(shell, result)
        return result

    return cast(Function, draw)


def _hide_in_this_cell(shell: Any, result: object) -> None:
    printers = shell.display_formatter.ipython_display_formatter.singleton_printers

    def show_if_named(value: object) -> None:
        del printers[id(result)]
        if any(each is value for each in shell.user_ns.values()):
            sys.modules["IPython"].display.display(value)

    def forget(_: object) -> None:
        printers.pop(id(result), None)
        shell.events.unregister("post_run_cell", forget)

    printers[id(result)] = show_if_named
    shell.events.register("post_run_cell", forget)


@invisible
@singledispatch
def plot(x: object, *args: Any, **kwargs: Any) -> Any:
    """Draw a model or a result, as R's `plot` does, and return what R returns.

    | `x` | the picture | its own arguments |
    |---|---|---|
    | a forest | the errors after each tree | `type` |
    | a survival forest, or its prediction | the rows' survival curves | |
    | a `margin` | each row's margin, by class | `sort` |
    | an `outlier` | each row's outlying measure, by class | `sort` |
    | `shap_values` | a beeswarm, one predictor's values or one row's | `x_var`, `row`, `n_var` |
    | `vimp` | each importance with its interval | `n_var` |
    | a `Boruta` | each predictor's importances and decision | |
    | an `rfe` | a metric against the number of predictors | |
    | a `tree` | its branches, for `text` to label | `type` |
    | an `rpart` | as `rpart_plot` draws it | `digits` |
    | a `cv_tree` | the loss against the number of leaves | `order` |
    | a `gbm` | the effect of one or two predictors | `i_var`, `n_trees`, `type` |
    | a `train` fit | a metric against the tuning parameters | `metric` |
    | a `varImp` | the most important predictors | `top` |
    | `resamples` | a box plot for each model | `metric` |
    | a `roc` | the ROC curve | `add`, `print_auc`, `print_thres`, `legacy_axes` |
    | a `performance` | one measure against another | `add`, `colorize`, `print_cutoffs_at` |
    | a `boot` | the replicates of one statistic | `index`, `nclass` |

    Args:
        x: The model or result to draw.
        args: The picture's own arguments. The table has the main ones, and the manual's guide to
            each model explains them.
        kwargs: The same by name. Every picture also takes `ax`, the matplotlib axes to draw on, and
            R's graphical parameters, such as `main`, `xlab`, `ylim`, `log` and `col`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), ntree=50, random_state=1)
    >>> plot(rf, main="Iris").columns.tolist()
    ['OOB', 'setosa', 'versicolor', 'virginica']
    """
    raise TypeError(
        f"plot() has no picture of a {type(x).__name__}. varImpPlot and partialPlot draw any "
        "model. For plain numbers use matplotlib: R's plot(x, y) is plt.scatter(x, y), and with "
        "type='l' it is plt.plot(x, y)."
    )
