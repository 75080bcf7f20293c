"""R's package pROC: ROC curves, their areas and intervals, and tests between them.

>>> from pyrandomforest.pROC import auc, roc
>>> auc(roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], quiet=True))
Area under the curve: 0.75
"""

from collections.abc import Callable
from typing import Any, NoReturn

from pyrandomforest._util.arguments import not_ported
from pyrandomforest.packages.proc.calls import auc, ci, ci_auc, plot_roc, roc
from pyrandomforest.packages.proc.comparison import roc_test
from pyrandomforest.packages.proc.coordinates import coords
from pyrandomforest.plots.generic import plot

__all__ = ["auc", "ci", "ci_auc", "coords", "plot", "plot_roc", "roc", "roc_test"]

_NOT_PORTED = {
    **dict.fromkeys(
        ("ci_se", "ci_sp", "ci_thresholds", "ci_coords"),
        "It needs pROC's bootstrap. ci_auc() gives DeLong's interval for the area.",
    ),
    "smooth": "Use the curve as roc() returns it.",
    "multiclass_roc": 'Take each class in turn: roc(y == label, prob[label], direction="<").',
    "ggroc": "Use plot(curve), and plot(other, add=True) for each further curve.",
    "lines_roc": "Use plot(curve, add=True).",
    "power_roc_test": "",
}


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """Let pROC's other functions be imported, so that calling one says what to use."""
    if name not in _NOT_PORTED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise not_ported(f"{name}()", _NOT_PORTED[name])

    return refuse
