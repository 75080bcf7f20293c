"""The settings that every function which fits `randomForest`'s forests shares."""

import inspect

from pyrandomforest import randomForest
from pyrandomforest.engine.settings import DEFAULTS


def test_the_defaults_are_those_in_the_signature_of_randomForest():
    parameters = inspect.signature(randomForest).parameters.values()
    named = {each.name: each.default for each in parameters if each.kind != each.VAR_KEYWORD}
    assert named == DEFAULTS
