"""What an error says of an argument that R takes, or ignores."""

import pytest

from pyrandomforest import caret, load_dataset, predict, ranger, train

IRIS = load_dataset("iris")


@pytest.mark.parametrize(("method", "name"), [("ranger", "inbag"), ("gbm", "var_monotone")])
def test_an_argument_that_rs_model_uses_is_said_not_to_be_ported(method, name):
    with pytest.raises(ValueError, match=f"'{name}' of train.. is not ported from R.$"):
        train("Species ~ .", IRIS, method, **{name: 1})


@pytest.mark.parametrize(
    ("method", "name", "is_ignored"),
    [
        ("rf", "ntrees", True),
        ("ranger", "ntree", True),
        ("gbm", "ntree", False),
        ("ranger", "inb", False),
        ("ranger", "prob", False),
        ("rf", "ctrl", False),
        ("rf", "classProbs", False),
    ],
)
def test_train_says_that_r_ignores_an_argument_only_if_it_does(method, name, is_ignored):
    with pytest.raises(TypeError, match=name) as caught:
        train("Species ~ .", IRIS, method, **{name: 1})
    assert ("R ignores" in str(caught.value)) is is_ignored


def test_predict_does_not_say_that_r_ignores_what_it_needs():
    with pytest.raises(TypeError, match=r"^predict\(\) has no .* called 'data'\.$"):
        predict(ranger("Species ~ .", IRIS, num_trees=30, seed=1), newdata=IRIS)
    with pytest.raises(TypeError, match=r"It takes 'newdata'\.$"):
        predict(caret.dummyVars("~ .", IRIS), IRIS, na_action="na.omit")


@pytest.mark.parametrize(
    ("classes", "positive", "message"),
    [
        ("abc", None, "Name them in positive"),
        ("ab", "c", "positive.*'c'"),
        ("ab", ["a", "b"], "not all"),
        ("aa", None, "two classes"),
    ],
)
def test_a_rate_needs_positive_classes_and_others(classes, positive, message):
    with pytest.raises(ValueError, match=message):
        caret.sensitivity(list(classes), list(classes), positive)
