"""`plot()`, on which each kind of model registers its own picture."""

from functools import singledispatch
from typing import Any

from pyrandomforest.plots.notebook import invisible


@invisible
@singledispatch
def plot(x: object, *args: Any, **kwargs: Any) -> Any:
    """Draw a model or a result, as R's `plot` does, and return what R returns.

    | x | the picture | its own arguments |
    |---|---|---|
    | a forest | the errors after each tree | `type`, `main` |
    | a `margin` | each row's margin, by class | `sort` |
    | an `outlier` | each row's outlying measure, by class | `sort` |
    | `shap_values` | a beeswarm, a predictor's dependence or a row's waterfall | `x_var`, `row` |

    The other models of this package have their pictures too. All take `ax`, the matplotlib axes
    to draw on, and R's graphical parameters, such as `main`, `xlab`, `ylim`, `log` and `col`.

    >>> from pyrandomforest import load_dataset, randomForest
    >>> rf = randomForest("Species ~ .", load_dataset("iris"), ntree=50, random_state=1)
    >>> plot(rf, main="Iris").columns.tolist()
    ['OOB', 'setosa', 'versicolor', 'virginica']
    """
    raise TypeError(
        "plot() draws this package's models and results, such as a forest or its margin, not "
        f"{type(x).__name__}. For plain numbers use matplotlib: R's plot(x, y) is "
        "plt.scatter(x, y), and with type='l' it is plt.plot(x, y)."
    )
