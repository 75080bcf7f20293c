"""`save` and `load` of the scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from pyrandomforest import load, load_dataset, save
from pyrandomforest.sklearn import RandomForestClassifier, RandomForestRegressor

TABLE = load_dataset("Carseats").head(80)
X, HIGH = TABLE.drop(columns="Sales"), (TABLE.Sales > 8).to_numpy()
WORDS = np.where(HIGH, "high", "low")


@pytest.mark.parametrize("x", [X, X[["Price", "Age"]].to_numpy()], ids=["frame", "array"])
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (RandomForestRegressor(corr_bias=True, nodesize=np.int64(3)), TABLE.Sales),
        (RandomForestClassifier(classwt={"high": 2, "low": 1}), WORDS),
        (RandomForestClassifier(cutoff=[0.2, 0.8]), pd.Series(WORDS, dtype="category")),
        (RandomForestClassifier(), HIGH),
        (RandomForestClassifier(sampsize={3: 9, 7: 20}), np.where(HIGH, 3, 7).astype("int16")),
    ],
)
def test_an_estimator_comes_back_as_itself(estimator, x, y, tmp_path):
    fitted = clone(estimator).set_params(ntree=25, random_state=1).fit(x, y)
    save(fitted, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(fitted)
    assert vars(loaded).keys() == vars(fitted).keys()
    for name in vars(fitted).keys() - {"forest_"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(fitted, name), name)
    for model in (loaded, clone(loaded).fit(x, y)):
        np.testing.assert_array_equal(model.predict(x), fitted.predict(x), strict=True)


def test_a_generator_is_not_stored_as_the_random_state(tmp_path):
    fitted = RandomForestRegressor(25, random_state=np.random.RandomState(0)).fit(X, TABLE.Sales)
    save(fitted, tmp_path / "model")
    assert load(tmp_path / "model").random_state is None


def test_an_estimator_must_be_fitted_to_be_saved(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        save(RandomForestRegressor(), tmp_path / "model")
