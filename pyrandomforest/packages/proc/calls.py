"""`roc`, and the functions that take either a curve or the arguments of `roc`."""

import inspect
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import (
    choice,
    flag,
    not_ported,
    unknown_argument,
    unported_arguments,
)
from pyrandomforest._util.fields import call_text
from pyrandomforest._util.messages import listing, warn
from pyrandomforest.data import Label, as_frame, caller_scope
from pyrandomforest.data.columns.column import Column
from pyrandomforest.data.columns.labels import r_labels
from pyrandomforest.data.columns.tables import has_row_labels, read_vector
from pyrandomforest.data.columns.text import read_groups
from pyrandomforest.data.formula.evaluation import Sources, evaluate
from pyrandomforest.data.formula.syntax import Node, deparse, names_in, parse_formula, quote_name
from pyrandomforest.data.formula.terms import expand
from pyrandomforest.metrics.roc import (
    Scored,
    count_curve,
    named_class,
    read_scored,
    read_scores,
    read_two_levels,
    warn_of_stale_name,
)
from pyrandomforest.packages.proc.curve import (
    Auc,
    Roc,
    area_under,
    class_masks,
    curve_of,
    interval,
    read_partial,
)
from pyrandomforest.packages.proc.plots import plot_curve
from pyrandomforest.plots.parameters import Graphics

# The rows, and the names of the response and the predictor.
Input = tuple[Scored, tuple[str, str] | None]

_BOOTSTRAP = dict.fromkeys(("boot_n", "boot_stratified"), "DeLong's method needs no resampling.")
_PLOT_ARGUMENTS = list(inspect.signature(plot_curve).parameters)[1:-1]


def _from_formula(formula: str, data: Any) -> list[Input]:
    left, right = parse_formula(formula)
    frame = None if data is None else as_frame(data)
    sources = Sources(frame, caller_scope(), has_row_labels(data))
    taken = [] if left is None else names_in(left)
    others = None if frame is None else [name for name in sources.places if name not in taken]
    terms = expand(right, others).predictors
    if left is None or not terms:
        raise ValueError('The formula needs a response and a score, as in "y ~ score".')
    classes = read_groups(evaluate(left, sources)[0], deparse(left))
    inputs: list[Input] = []
    for term in terms:
        node = Node("name", value=term) if isinstance(term, str) else term
        name = term if isinstance(term, str) else deparse(term)
        scores = read_scores(evaluate(node, sources)[0], name)
        rows = Scored(classes, scores, sources.index if sources.labelled else None, name)
        inputs.append((rows, (deparse(left), name)))
    return inputs


def _from_groups(controls: Any, cases: Any) -> Scored:
    groups = {"controls": controls, "cases": cases}
    scores = [read_scores(read_vector(values, name), name) for name, values in groups.items()]
    codes = np.repeat([1.0, 2.0], list(map(len, scores)))
    return Scored(Column(codes, "factor", (0, 1)), np.concatenate(scores), None)


def _name(values: Any, otherwise: str) -> str:
    name = values.name if isinstance(values, pd.Series) else None
    return name if isinstance(name, str) else otherwise


def _read_inputs(
    response: Any, predictor: Any, controls: Any, cases: Any, data: Any
) -> list[Input]:
    if isinstance(predictor, str) and isinstance(controls, str):  # roc(table, "y", "score")
        return _from_formula(f"{quote_name(predictor)} ~ {quote_name(controls)}", response)
    if isinstance(response, str) and isinstance(predictor, str):
        return _from_formula(f"{quote_name(response)} ~ {quote_name(predictor)}", data)
    if isinstance(response, str) and (predictor is None or data is None):
        return _from_formula(response, predictor if data is None else data)
    given = [each is not None for each in (response, predictor, controls, cases, data)]
    if given == [True, True, False, False, False]:
        rows = read_scored(response, predictor, "response", "predictor")
        return [(rows, (_name(response, "response"), _name(predictor, "predictor")))]
    if given == [False, False, True, True, False]:
        return [(_from_groups(controls, cases), None)]
    raise TypeError("Give response and predictor, or a formula and data, or controls and cases.")


def _two_levels(classes: Column) -> tuple[Label, Label]:
    if len(classes.levels) < 2:
        raise ValueError(
            f"response must have two classes, but it has {listing(classes.levels) or 'none'}."
        )
    if len(classes.levels) > 2:
        raise ValueError(
            f"response has the classes {listing(classes.levels)}, but a curve compares two. Choose "
            f"them, as in levels={list(classes.levels[:2])!r}, or check that the true classes come "
            "before the scores."
        )
    return classes.levels[0], classes.levels[1]


def _direction(rows: Scored, levels: tuple[Label, Label]) -> str:
    """Choose the direction: by the class that the scores are named after, or by R's medians."""
    masks, named = class_masks(rows, levels), named_class(rows, levels)
    if named is None:
        of_controls, of_cases = (np.median(rows.scores[mask]) for mask in masks)
        if of_controls > of_cases and 0 <= np.nanmin(rows.scores) <= np.nanmax(rows.scores) <= 1:
            warn(
                f"The scores are lower for {levels[1]!r}, so as in R the curve is turned over. If "
                'they are its probabilities, they do worse than chance: pass direction="<".'
            )
        return "<" if of_controls <= of_cases else ">"
    direction, opposite = ("<", ">") if named else (">", "<")
    used = masks[0] | masks[1]
    curve = count_curve(rows.scores[used], masks[named][used])
    warn_of_stale_name(levels[named], [curve], f'pass direction="{opposite}"')
    return direction


def _build(given: Input, levels: Any, direction: str, percent: bool, quiet: bool) -> Roc:
    """Make a curve, and print the levels and direction that were chosen, as R does."""
    rows, names = given
    if levels is not None:
        levels = read_two_levels(levels, rows.classes, "levels")
    else:
        levels = _two_levels(rows.classes)
        if names is not None and not quiet:
            control, case = r_labels(levels)
            print(f"Setting levels: control = {control}, case = {case}", file=sys.stderr)
    if direction == "auto":
        direction = _direction(rows, levels)
        if not quiet:
            print(f"Setting direction: controls {direction} cases", file=sys.stderr)
    return Roc(rows, levels, direction, percent, names)


def _check_graphics(graphics: dict[str, Any]) -> None:
    """Refuse a misspelt argument, even if nothing is to be drawn."""
    own = [*inspect.signature(roc).parameters, *_PLOT_ARGUMENTS]
    Graphics("roc", {name: value for name, value in graphics.items() if name not in own}, own)


@unported_arguments(
    *("density", "density_controls", "density_cases", "smooth_method", "smooth_n", "of"),
    subset="Choose the rows of the data first.",
    **_BOOTSTRAP,
)
def roc(
    response: Any = None,
    predictor: Any = None,
    controls: Any = None,
    cases: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    levels: Sequence[Any] | None = None,
    percent: bool = False,
    na_rm: bool = True,
    direction: str = "auto",
    quiet: bool = False,
    smooth: bool = False,
    auc: bool = True,
    ci: bool = False,
    plot: bool = False,
    partial_auc: Any = False,
    partial_auc_focus: str = "specificity",
    partial_auc_correct: bool = False,
    conf_level: float = 0.95,
    ci_method: str | None = None,
    **graphics: Any,
) -> Any:
    """Build a ROC curve. A formula with several scores gives a dict of curves.

    Args:
        response: The true classes, or a formula such as "y ~ score".
        predictor: A score for each row, or the formula's data.
        controls, cases: The scores of the two classes, in place of those two arguments.
        formula: The formula, if you prefer to pass it by R's keyword.
        data: The table in which the formula's names are looked up.
        levels: The class of the controls, then that of the cases. It is needed if there are
            more than two classes.
        percent: Whether rates and areas run to 100.
        na_rm: Whether to leave out rows with a missing value. If not, they make the result NaN.
        direction: "<" if cases score higher, and ">" if lower. With "auto", a score that is named
            after a class rises with that class, and for any other the medians decide.
        quiet: Whether to keep back the messages that tell which levels and direction were chosen.
        smooth: Smoothing is not ported, so it must be False.
        auc: Whether to work out the area. `partial_auc`, `partial_auc_focus` and
            `partial_auc_correct` are as in the function `auc`.
        ci: Whether to work out the area's interval, at `conf_level`.
        plot: Whether to draw the curve.
        ci_method: The method for that interval. Only "delong" is ported.
        graphics: Arguments for `plot`, such as `print_auc`.

    >>> curve = roc(["no", "no", "yes", "no", "yes"], [0.1, 0.2, 0.3, 0.4, 0.5], quiet=True)
    >>> curve.auc
    Area under the curve: 0.8333
    """
    arguments = dict(locals())
    _check_graphics(graphics)
    if flag("smooth", smooth):
        raise not_ported("Smoothing", "Leave smooth= out for the curve of the data themselves.")
    if formula is not None:
        response, predictor = formula, predictor if response is None else response
    direction = choice("direction", direction, ("auto", "<", ">"))
    curves: dict[str, Roc | float] = {}
    for rows, names in _read_inputs(response, predictor, controls, cases, data):
        name = names[1] if names else ""
        if not flag("na_rm", na_rm) and np.isnan([rows.scores, rows.classes.values]).any():
            curves[name] = math.nan
            continue
        curve = curves[name] = _build(
            (rows, names), levels, direction, flag("percent", percent), flag("quiet", quiet)
        )
        curve.call = _call(arguments)
        if flag("auc", auc):
            part = read_partial(curve, partial_auc, partial_auc_focus, partial_auc_correct)
            curve._auc = area_under(curve, part)
        if flag("ci", ci):
            curve._ci = interval(curve, conf_level, ci_method)
        if flag("plot", plot):
            plot_curve(curve, **graphics)
    return curves if len(curves) > 1 else curves.popitem()[1]


def _call(arguments: dict[str, Any]) -> str:
    """Write the call with the arguments that differ from their defaults."""
    defaults = inspect.signature(roc).parameters
    given = {
        name: value
        for name, value in arguments.items()
        if name != "graphics"
        and not (type(value) is type(defaults[name].default) and value == defaults[name].default)
    }
    if isinstance(given.get("response"), str) and not isinstance(given.get("predictor"), str):
        renamed = {"response": "formula", "predictor": "data"}
        given = {renamed.get(name, name): value for name, value in given.items()}
    return call_text("roc", given)


def _curve(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Return the curve or area that was given, or else what `roc` makes of the arguments."""
    name = function.__name__
    if "roc" in options:
        args = (options.pop("roc"), *args)
    if not args or not isinstance(args[0], Roc | Auc):
        if isinstance(built := roc(*args, **options), dict):
            raise ValueError(f"{name}() takes one score, but the formula has {len(built)}.")
        return built
    if options:
        keywords = list(inspect.signature(function).parameters)[1:-1]
        raise unknown_argument(name, next(iter(options)), keywords)
    if len(args) > 1:
        raise TypeError(f"{name}() takes one curve. Give its other arguments by name.")
    return args[0]


def auc(
    *args: Any,
    partial_auc: Any = False,
    partial_auc_focus: str = "specificity",
    partial_auc_correct: bool = False,
    **options: Any,
) -> float:
    """Return the area under a curve, given the curve or the arguments of `roc`.

    Args:
        args: A curve, or the positional arguments of `roc`.
        partial_auc: Two bounds, such as (1, 0.8), between which to measure the area.
        partial_auc_focus: Whether they are bounds on "specificity" or on "sensitivity".
        partial_auc_correct: Whether to rescale a partial area, so that chance gives 0.5 and a
            perfect curve 1.
        options: Further arguments of `roc`.

    >>> round(auc([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.5], quiet=True), 6)
    0.833333
    """
    given = _curve(auc, args, options)
    if not isinstance(given, Roc | Auc):
        return given
    curve = curve_of(given, "roc")
    part = read_partial(curve, partial_auc, partial_auc_focus, partial_auc_correct)
    return area_under(curve, part)


@unported_arguments(**_BOOTSTRAP)
def ci_auc(*args: Any, conf_level: float = 0.95, method: str | None = None, **options: Any) -> Any:
    """Return DeLong's interval for the area, given a curve or the arguments of `roc`.

    The result is three numbers: the lower bound, the area and the upper bound.

    Args:
        args: A curve, or the positional arguments of `roc`.
        conf_level: The confidence level.
        method: Only "delong" is ported.
        options: Further arguments of `roc`.

    >>> ci_auc([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.5], quiet=True)
    95% CI: 0.3714-1 (DeLong)
    """
    given = _curve(ci_auc, args, options)
    return interval(given, conf_level, method) if isinstance(given, Roc | Auc) else given


def ci(*args: Any, of: str = "auc", **options: Any) -> Any:
    """Return the interval for the area, as `ci_auc` does.

    Args:
        args: A curve, or the positional arguments of `roc`.
        of: What the interval is for. Only "auc" is ported.
        options: Further arguments of `ci_auc`, such as `conf_level`.

    >>> ci([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.5], quiet=True, conf_level=0.9)
    90% CI: 0.4456-1 (DeLong)
    """
    if of != "auc":
        raise not_ported(f"The bootstrap, which of={of!r} needs,", 'Use of="auc".')
    return ci_auc(*args, **options)


def plot_roc(x: Any, *args: Any, **options: Any) -> Any:
    """Draw a curve and return it, given the curve or the arguments of `roc`.

    Args:
        x: A curve, or the first argument of `roc`.
        args: Further positional arguments of `plot` or, without a curve, of `roc`.
        options: Their arguments by name, such as `print_auc`.

    >>> plot_roc([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.5], quiet=True, print_auc=True).auc
    Area under the curve: 0.8333
    """
    if isinstance(x, Roc):
        return plot_curve(x, *args, **options)
    return roc(x, *args, plot=True, **options)
