"""The data on which R's faults show."""

import numpy as np
import pandas as pd

from pyrandomforest import factor, load_dataset

iris = load_dataset("iris")
X, Y = iris.drop(columns="Species"), iris.Species
Boston = load_dataset("Boston")
bx, by = Boston.drop(columns="medv"), Boston.medv
airquality = load_dataset("airquality")


def new(values):
    return pd.DataFrame({"g": values})


G, gy = new(factor(list("abc") * 30)), np.tile([0.0, 10.0, 20.0], 30)

_rng = np.random.default_rng(1)
noisy_x = pd.DataFrame(_rng.normal(size=(200, 3)), columns=list("abc"))
noisy_y = factor(np.where(noisy_x.a + _rng.normal(size=200) > 0.6, "Yes", "No"))
