"""When a tree stops growing."""

from collections.abc import Mapping
from typing import Any

from pyrandomforest._util.arguments import named_arguments, number
from pyrandomforest._util.fields import RList, record


@record
class TreeControl(RList):
    """What `tree_control` returns."""

    mincut: float
    minsize: float
    mindev: float


@named_arguments
def tree_control(
    nobs: float | None = None,
    mincut: float | None = None,
    minsize: float | None = None,
    mindev: float | None = None,
) -> TreeControl:
    """Set the limits of a tree's growth. `tree` also takes the last three itself.

    Args:
        nobs: The number of rows. R needs it to reserve memory; here it has no effect.
        mincut: The fewest rows in a child: 5, or half of `minsize` if that is less.
        minsize: The fewest rows in a node that is split: 10, or twice `mincut` if that is more.
        mindev: The share of the root's deviance that a split must remove: 0.01.

    >>> tree_control(506, minsize=2, mindev=0)
    TreeControl(mincut=1.0, minsize=2.0, mindev=0.0)
    """
    if nobs is not None:
        number("nobs", nobs, least=0)
    cut = 5.0 if mincut is None else number("mincut", mincut, least=0)
    size = 10.0 if minsize is None else number("minsize", minsize, least=0)
    if cut > size / 2:
        if mincut is None:
            cut = size // 2
        elif minsize is None:
            size = 2 * cut
        else:
            raise ValueError(
                f"mincut is {mincut}, more than half of minsize, {minsize}. Give only one of them."
            )
    share = 0.01 if mindev is None else number("mindev", mindev, least=0)
    return TreeControl(max(cut, 1.0), max(size, 2.0), share)


def read_control(control: Any, **limits: float | None) -> TreeControl:
    """Read `control`, or the limits that were given one by one in its place."""
    if control is None:
        return tree_control(**limits)
    if given := [name for name, limit in limits.items() if limit is not None]:
        raise TypeError(f"Give {given[0]} inside control, or leave control out.")
    if isinstance(control, Mapping):
        return tree_control(**control)
    if not isinstance(control, TreeControl):
        raise TypeError(f"control must come from tree_control(), not be {control!r:.60}.")
    return control
