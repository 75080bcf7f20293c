"""Figures that R prints for textbook scripts, in its current release and in the one before 2018."""

import pandas as pd
import pytest

from pyrandomforest import (
    factor,
    importance,
    load_dataset,
    predict,
    randomForest,
    rnorm,
    runif,
    sample,
    set_seed,
)

SETTINGS = [{}, {"sample_kind": "Rounding", "release": "4.6-12"}]
both_releases = pytest.mark.parametrize("old", [0, 1], ids=["4.7-1.2", "4.6-12"])


def digits(value):
    return f"{value:.7g}"


def test_the_generator():
    set_seed(1)
    assert runif(2).round(10).tolist() == [0.2655086631, 0.3721238996]
    set_seed(1)
    assert rnorm(2).round(10).tolist() == [-0.6264538107, 0.1836433242]
    for settings, rows in zip(SETTINGS, [[505, 324, 167], [135, 188, 289]], strict=True):
        set_seed(1, **settings)
        assert (sample(506, 3) + 1).tolist() == rows


@both_releases
def test_Boston(old):
    Boston = load_dataset("Boston")
    set_seed(1, **SETTINGS[old])
    train = sample(len(Boston), len(Boston) / 2)
    test = Boston.drop(Boston.index[train])

    def fit(seed, **arguments):
        set_seed(seed, **SETTINGS[old])
        rf = randomForest("medv ~ .", data=Boston, subset=train, importance=True, **arguments)
        return rf, digits(((predict(rf, test) - test.medv) ** 2).mean())

    bag, error = fit(6, mtry=13)
    assert (digits(bag.mse[-1]), error) == [("11.29354", "23.49341"), ("10.70771", "13.33672")][old]
    expected = [[50.22687, 12086.36575], [46.25051, 7736.13790]][old]
    assert importance(bag).loc["rm"].round(5).tolist() == expected
    assert fit(6, mtry=13, ntree=25)[1] == ["23.75767", "14.02642"][old]
    assert fit(5, mtry=6)[1] == ["19.17887", "11.62716"][old]


@both_releases
def test_Carseats(old):
    Carseats = load_dataset("Carseats")
    Carseats["High"] = factor(Carseats.Sales > 8, labels=["No", "Yes"])
    set_seed(2, **SETTINGS[old])
    train = sample(400, 200)
    rf = randomForest("High ~ . - Sales", Carseats, subset=train, mtry=10)
    test = Carseats.drop(Carseats.index[train])
    assert rf.err_rate.OOB.iloc[-1] == [0.26, 0.22][old]
    table = pd.crosstab(predict(rf, test), test.High).to_numpy().tolist()
    assert table == [[[105, 20], [12, 63]], [[95, 17], [21, 67]]][old]


@both_releases
def test_iris(old):
    set_seed(71, **SETTINGS[old])
    rf = randomForest("Species ~ .", load_dataset("iris"), importance=True)
    assert digits(rf.err_rate.OOB.iloc[-1]) == ["0.04666667", "0.05333333"][old]
    found = importance(rf).loc["Petal.Width"].iloc[-2:].round(5).tolist()
    assert found == [[33.85301, 45.28476], [34.49865, 45.77496]][old]
