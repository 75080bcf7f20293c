"""docs/exports.md agrees with the code. parity/test_formals.py holds it to R."""

import inspect
import keyword

import pytest

import pyrandomforest
from pyrandomforest import RandomForest, plot
from pyrandomforest.analysis.margins import Margin
from tests.exports import entries

ENTRIES = entries()
PORTED = [entry for entry in ENTRIES if entry.python not in ("", "print")]
METHODS = {
    "plot.randomForest": plot.dispatch(RandomForest),
    "plot.margin": plot.dispatch(Margin),
    "predict.randomForest": RandomForest.predict,
}


def function_of(entry):
    return METHODS.get(entry.r) or getattr(pyrandomforest, entry.python)


def written(function):
    """List the arguments as the table writes them."""
    found = []
    for each in inspect.signature(function).parameters.values():
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = each.default.__name__ if inspect.isbuiltin(each.default) else repr(each.default)
        default = "" if each.default is each.empty else "=" + default.replace("'", '"')
        found.append(stars + {"self": "object"}.get(each.name, each.name) + default)
    return found


def name_of(argument):
    return argument.split("=")[0].strip()


def test_only_rfNews_is_left_out():
    assert [entry.r for entry in ENTRIES if not entry.python] == ["rfNews"]


@pytest.mark.parametrize("entry", PORTED, ids=lambda entry: entry.r)
def test_the_python_side_is_the_signature(entry):
    function = function_of(entry)
    alike = [each for each in PORTED if function_of(each) is function]
    listed = {python for each in alike for _, python in each.arguments if python}
    assert listed == set(written(function))
    assert entry.r.replace(".", "_").startswith(entry.python)


@pytest.mark.parametrize("entry", PORTED, ids=lambda entry: entry.r)
def test_every_argument_of_R_is_there_by_its_own_name(entry):
    for r, python in entry.arguments:
        name = name_of(r).replace(".", "_")
        if r not in ("", "..."):
            assert name_of(python) == name + "_" * keyword.iskeyword(name)


# These have the data second, which is how a formula is read when it is given as x.
BY_FORMULA = ("randomForest.formula", "rfImpute.formula")
POSITIONAL = [e for e in PORTED if e.r not in BY_FORMULA]


@pytest.mark.parametrize("entry", POSITIONAL, ids=lambda entry: entry.r)
def test_arguments_stand_in_Rs_order(entry):
    listed = [python for r, python in entry.arguments if r not in ("", "...")]
    assert written(function_of(entry))[: len(listed)] == listed
