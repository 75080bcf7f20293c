"""`Boruta()`, after Kursa and Rudnicki (2010), and the functions that read its result."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrandomforest._util.arguments import flag, number, unknown_argument, whole_number
from pyrandomforest._util.arrays import Floats, Longs
from pyrandomforest._util.fields import RList, record
from pyrandomforest._util.messages import listing, progress, quietly, warn
from pyrandomforest.data import Label, TrainingSet, formula_or_table
from pyrandomforest.data.formula.syntax import quote_name
from pyrandomforest.engine import checks
from pyrandomforest.engine.clusters import clusters_of, shuffled_rows
from pyrandomforest.packages.ranger.call import DEFAULTS, fit_ranger, read_rows
from pyrandomforest.rbase.random import Stream, draws_for

DECISIONS = ("Tentative", "Confirmed", "Rejected")
SHADOWS = ("shadowMax", "shadowMean", "shadowMin")
_TENTATIVE, _CONFIRMED, _REJECTED = range(3)
_MIN_SHADOWS = 5
_BY_ROW_OR_COLUMN = ("inbag", "always_split_variables", "split_select_weights")
_FIXED = {
    "importance": "permutation",
    "scale_permutation_importance": True,
    "write_forest": False,
    "oob_error": False,
    "verbose": False,
    "seed": None,
}


@record
class BorutaResult(RList):
    """What `Boruta` returns. `plot` draws it."""

    finalDecision: pd.Series
    """Each predictor's decision: "Confirmed", "Rejected" or "Tentative"."""
    ImpHistory: pd.DataFrame
    """Each run's importances, and then the shadows' largest, mean and least.

    A predictor has -inf in the runs after it was rejected.
    """
    pValue: float
    """The significance level of the tests."""
    maxRuns: int
    """The most runs that were allowed."""
    roughfixed: bool
    """Whether `TentativeRoughFix` made some of the decisions."""
    _response: str

    def __repr__(self) -> str:
        lines = [f"Boruta performed {len(self.ImpHistory)} iterations."]
        lines += ["Tentatives roughfixed."] * self.roughfixed
        titles = {"Confirmed": "confirmed important", "Rejected": "confirmed unimportant"}
        for decision, title in (titles | {"Tentative": "left tentative"}).items():
            if names := self.finalDecision.index[self.finalDecision == decision].tolist():
                lines.append(f" {len(names)} attributes {title}: {listing(names)};")
        return "\n".join(lines)


def _run(
    rows: TrainingSet, columns: Longs, source: Stream, options: dict[str, Any]
) -> list[Floats]:
    """Return the importance of some columns, and that of their shuffled copies."""
    shadows = np.tile(columns, -(-_MIN_SHADOWS // len(columns)))
    both, clusters = rows.take(columns=np.concatenate([columns, shadows])), clusters_of(rows)
    for values in both.x[len(columns) :]:
        values[:] = values[shuffled_rows(clusters, source)]
    named = (replace(each, name=place) for place, each in enumerate(both.schema.predictors))
    both = replace(both, schema=replace(both.schema, predictors=tuple(named)))
    own = {"random_state": int(source.sample(2**31 - 1, 1)[0])}
    if isinstance(options.get("mtry"), numbers.Real):  # Rejections leave fewer columns.
        own["mtry"] = min(options["mtry"], len(both.x))
    with quietly():
        fit = fit_ranger(both, options | _FIXED | own)
    return np.split(fit._fitted.figures["importance"], [len(columns)])


def Boruta(
    x: Any = None,
    y: Any = None,
    pValue: float = 0.01,
    mcAdj: bool = True,
    maxRuns: int = 100,
    doTrace: int = 0,
    *,
    formula: str | None = None,
    data: Any = None,
    random_state: Any = None,
    **options: Any,
) -> BorutaResult:
    """Find all the predictors that carry information about the response.

    Each run grows a `ranger` forest on the predictors and on shuffled copies of them, called
    shadows. A predictor scores a hit if its scaled permutation importance beats every shadow's. It
    is confirmed once it has significantly more hits than half the runs, and rejected once it has
    significantly fewer. The decisions agree with R's up to chance, but not digit for digit.

    Args:
        x: A formula, or the predictors.
        y: The response, or a formula's data.
        pValue: The significance level of each test.
        mcAdj: Whether to divide that level by the number of predictors.
        maxRuns: The predictors that are undecided after one run fewer than this stay tentative.
        doTrace: Whether to print the decisions as they are made.
        formula: The formula, by R's keyword.
        data: The table in which the formula's names are looked up.
        random_state: A seed. Without it, the seed comes from R's stream after `set_seed`.
        options: Other arguments of `ranger`, such as `num_trees`, `clusters` and `num_threads`.

    >>> from pyrandomforest import load_dataset
    >>> Boruta("Species ~ .", load_dataset("iris"), random_state=1).finalDecision.tolist()
    ['Confirmed', 'Confirmed', 'Confirmed', 'Confirmed']
    """
    from scipy.special import bdtr

    if "ntree" in options:  # R's Boruta takes either name.
        options["num_trees"] = options.pop("ntree")
    passed_on = DEFAULTS.keys() - {*_FIXED, *_BY_ROW_OR_COLUMN}
    for name in options:
        if name not in passed_on:
            known = sorted(["pValue", "mcAdj", "maxRuns", "doTrace", *passed_on])
            raise unknown_argument("Boruta", name, known)
    level, most = number("pValue", pValue, 0, 0.5), whole_number("maxRuns", maxRuns, least=11)
    x, y, data = formula_or_table("Boruta", x, y, formula, data)
    given = {"formula": x, "data": data} if isinstance(x, str) else {"x": x, "y": y}
    if "y" in given and y is None:
        raise TypeError("Boruta() needs a response: give x and y, or a formula and data.")
    rows, is_logical = read_rows(options | given)
    options |= {"classification": True} if is_logical else {}
    checks.check_predictors(rows)
    names, history = rows.schema.names, list[Floats]()
    threshold = level / (len(names) if flag("mcAdj", mcAdj) else 1)
    decisions, hits = np.full(len(names), _TENTATIVE), np.zeros(len(names), np.int64)
    with draws_for(random_state) as (source, _), progress(most - 1, "run") as report:
        while (is_open := decisions == _TENTATIVE).any() and len(history) < most - 1:
            columns = np.flatnonzero(decisions != _REJECTED)
            own_values = np.full(len(names), -np.inf)
            own_values[columns], shadows = _run(rows, columns, source, options)
            if np.isnan(shadows).any():
                raise ValueError("No row is out of bag, so importance cannot be measured.")
            history.append(np.append(own_values, [shadows.max(), shadows.mean(), shadows.min()]))
            hits, runs = hits + (own_values > shadows.max()), len(history)
            decisions[is_open & (bdtr(runs - hits, runs, 0.5) < threshold)] = _CONFIRMED
            decisions[is_open & (bdtr(hits, runs, 0.5) < threshold)] = _REJECTED
            for place in np.flatnonzero(is_open & (decisions != _TENTATIVE) & bool(doTrace)):
                print(f"After {runs} iterations: {DECISIONS[decisions[place]]} {names[place]}")
            report(runs)
    response = rows.schema.response
    assert response is not None
    return BorutaResult(
        finalDecision=pd.Series(pd.Categorical.from_codes(decisions, DECISIONS), names),
        ImpHistory=pd.DataFrame(history, columns=[*names, *SHADOWS]),
        pValue=level,
        maxRuns=most,
        roughfixed=False,
        _response=x.partition("~")[0].strip() if isinstance(x, str) else quote_name(response.name),
    )


def histories(x: BorutaResult) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the predictors' importances, with NaN once they were rejected, and the shadows'."""
    if not isinstance(x, BorutaResult):
        raise TypeError(f"x must be a result of Boruta(), not {type(x).__name__}.")
    table = x.ImpHistory.replace(-np.inf, np.nan)
    return table.iloc[:, : -len(SHADOWS)], table.iloc[:, -len(SHADOWS) :]


def getSelectedAttributes(x: BorutaResult, withTentative: bool = False) -> list[Label]:
    """Return the predictors that the result `x` confirms, or with `withTentative` does not reject.

    >>> from pyrandomforest import load_dataset
    >>> getSelectedAttributes(Boruta("Species ~ .", load_dataset("iris"), random_state=1))[0]
    'Sepal.Length'
    """
    names = histories(x)[0].columns
    wanted = ["Confirmed", "Tentative"] if flag("withTentative", withTentative) else ["Confirmed"]
    return names[x.finalDecision.isin(wanted).to_numpy()].tolist()


def _formula(x: BorutaResult, names: list[Label]) -> str:
    if not names:
        raise ValueError("Boruta kept no predictor, so there is no formula.")
    return f"{x._response} ~ {' + '.join(map(quote_name, names))}"


def getConfirmedFormula(x: BorutaResult) -> str:
    """Return the formula of the predictors that the result `x` confirms.

    >>> from pyrandomforest import load_dataset
    >>> getConfirmedFormula(Boruta("Species ~ Petal.Width", load_dataset("iris"), random_state=1))
    'Species ~ Petal.Width'
    """
    return _formula(x, getSelectedAttributes(x))


def getNonRejectedFormula(x: BorutaResult) -> str:
    """Return the formula of the predictors that the result `x` does not reject.

    >>> from pyrandomforest import load_dataset
    >>> getNonRejectedFormula(Boruta("Species ~ Petal.Width", load_dataset("iris"), random_state=1))
    'Species ~ Petal.Width'
    """
    return _formula(x, getSelectedAttributes(x, True))


def attStats(x: BorutaResult) -> pd.DataFrame:
    """Sum up each predictor's importances in the result `x`, its share of hits and its decision.

    >>> from pyrandomforest import load_dataset
    >>> attStats(Boruta("Species ~ .", load_dataset("iris"), random_state=1)).columns.tolist()
    ['meanImp', 'medianImp', 'minImp', 'maxImp', 'normHits', 'decision']
    """
    own, shadows = histories(x)
    table = own.agg(["mean", "median", "min", "max"]).T.add_suffix("Imp")
    return table.assign(normHits=own.gt(shadows.shadowMax, axis=0).mean(), decision=x.finalDecision)


def TentativeRoughFix(x: BorutaResult, averageOver: int | None = None) -> BorutaResult:
    """Confirm each tentative predictor whose median importance beats that of the best shadow.

    The others are rejected. This is a weaker test than Boruta's own.

    Args:
        x: A result of `Boruta`.
        averageOver: How many of the last runs give the medians. All of them by default.

    >>> from pyrandomforest import load_dataset
    >>> found = Boruta("Sales ~ .", load_dataset("Carseats"), maxRuns=11, random_state=1)
    >>> "Tentative" in TentativeRoughFix(found).finalDecision.tolist()
    False
    """
    own, shadows = histories(x)
    last = len(own) if averageOver is None else whole_number("averageOver", averageOver)
    if not (is_open := x.finalDecision == "Tentative").any():
        warn("There are no tentative predictors, so the result is as it was.")
        return x
    wins = own.tail(last).median() > shadows.shadowMax.tail(last).median()
    decisions = x.finalDecision.mask(is_open & wins, "Confirmed").mask(is_open & ~wins, "Rejected")
    return replace(x, finalDecision=decisions, roughfixed=True)
