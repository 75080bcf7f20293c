"""Keeping a plot's figures out of a notebook's output, as R's `invisible` does."""

import functools
import sys
from collections.abc import Callable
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
