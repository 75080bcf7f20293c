"""Our functions take the arguments of R's randomForest. parity/test_formals.py checks the list."""

import ast
import inspect
import json
import keyword

import pytest

import pyrandomforest
from pyrandomforest import RandomForest, plot
from pyrandomforest.packages.randomforest.diagnostics import Margin
from tests.pages import ROOT

R_FORMALS = json.loads((ROOT / "tests" / "recorded" / "formals.json").read_bytes())
"""Each export and S3 method of R's, with its arguments written as "ntree = 500"."""
PORTED = sorted(R_FORMALS.keys() - {"rfNews", "print.randomForest"})
METHODS = {
    "plot.randomForest": plot.dispatch(RandomForest),
    "plot.margin": plot.dispatch(Margin),
    "predict.randomForest": RandomForest.predict,
}
# These have the data second, which is how a formula is read when it is given as x.
BY_FORMULA = ("randomForest.formula", "rfImpute.formula")


def our_defaults(r_name):
    generic = r_name.replace("na.", "na_").split(".")[0]
    function = METHODS.get(r_name) or getattr(pyrandomforest, generic)
    parameters = inspect.signature(function).parameters.values()
    return {{"self": "object"}.get(each.name, each.name): each.default for each in parameters}


def r_defaults(r_name):
    """Return R's code for each default, under the argument's name in Python."""
    found = {}
    for argument in R_FORMALS[r_name]:
        name, _, default = argument.partition(" = ")
        if name != "...":
            found[name.replace(".", "_") + "_" * keyword.iskeyword(name)] = default
    return found


@pytest.mark.parametrize("r_name", PORTED)
def test_every_argument_of_R_is_there_by_its_own_name(r_name):
    assert r_defaults(r_name).keys() <= our_defaults(r_name).keys()


@pytest.mark.parametrize("r_name", [name for name in PORTED if name not in BY_FORMULA])
def test_arguments_stand_in_Rs_order(r_name):
    theirs = list(r_defaults(r_name))
    assert list(our_defaults(r_name))[: len(theirs)] == theirs


def test_constant_defaults_are_Rs():
    differing = set()
    for r_name in PORTED:
        ours = our_defaults(r_name)
        for name, code in r_defaults(r_name).items():
            try:
                value = ast.literal_eval(
                    {"TRUE": "True", "FALSE": "False", "NULL": "None"}.get(code, code)
                )
            except (SyntaxError, ValueError):  # R has no default, or computes it.
                continue
            if ours[name] != value:
                differing.add((name, ours[name]))
    # These three functions need to know whether the argument was given.
    assert differing == {("ntreeTry", None), ("pch", None), ("ylab", None)}
