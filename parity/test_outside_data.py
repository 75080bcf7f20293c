"""Real data sets, which are kept outside the project."""

import pandas as pd
import pytest

from parity.outside_data import DATA, needs_outside_data
from parity.r import in_r
from pyrandomforest import na_omit, na_roughfix, predict, randomForest, sample, set_seed
from tests.cases.case import Case, assert_agrees

pytestmark = needs_outside_data

OLD = {"sample_kind": "Rounding", "release": "4.6-12"}


def read_csv(name, **options):
    """Read a file as the migration guide does."""
    return pd.read_csv(DATA / name, keep_default_na=False, na_values=["NA", ""], **options)


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, [0.2113314, 0.2069785]), (OLD, [0.2123544, 0.2033348])]
)
def test_California_Housing(settings, expected):
    homes = read_csv("California-Housing.txt")
    set_seed(10, **settings)
    train = sample(len(homes), 0.8 * len(homes))
    test = homes.drop(homes.index[train])
    for mtry, error in zip([8, 3], expected, strict=True):
        rf = randomForest(
            "MedianHouseValue ~ .", homes, subset=train, mtry=mtry, importance=True, ntree=100
        )
        assert round(((predict(rf, test) - test.MedianHouseValue) ** 2).mean(), 7) == error


@pytest.mark.parametrize(
    ("file", "formula", "na_action"),
    [
        ("Heart.csv", "AHD ~ .", na_omit),
        ("Heart.csv", "AHD ~ .", na_roughfix),
        (
            "titanic-train.csv",
            "as.factor(Survived) ~ Pclass + Sex + Age + Fare + Embarked",
            na_omit,
        ),
        ("titanic-train.csv", "as.factor(Survived) ~ Sex + Age + SibSp + Embarked", na_roughfix),
    ],
)
def test_real_files_give_the_confusion_matrix_of_R(file, formula, na_action):
    def python():
        rf = randomForest(formula, read_csv(file, index_col=0), na_action=na_action)
        return {"confusion": rf.confusion, "votes": rf.votes}

    code = f"""
    data <- read.csv("{DATA / file}", row.names = 1, stringsAsFactors = TRUE,
                     na.strings = c("NA", ""))
    rf <- randomForest({formula}, data, na.action = {na_action.__name__.replace("_", ".")})
    rf[c("confusion", "votes")]"""
    case = Case(file, code, python)
    assert_agrees(case, in_r([case])[file])


def test_Titanic_as_it_comes_is_refused_in_one_message():
    with pytest.raises(ValueError, match=r"'Name'.*'Ticket'.*'Cabin'"):
        randomForest("as.factor(Survived) ~ .", read_csv("titanic-train.csv"))


def test_na_omit_says_that_no_non_voter_is_complete():
    with pytest.raises(ValueError, match=r"[Nn]o row.* complete"):
        randomForest("voter_category ~ .", read_csv("nonvoters_data.csv"), na_action=na_omit)
