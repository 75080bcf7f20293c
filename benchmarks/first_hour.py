"""What a new user tries first. Run as a script, it prints the CPU seconds of each step as JSON."""

import json
import time


def steps():
    """Yield each step's name, once it is done."""
    import numpy as np

    import pyrandomforest as prf

    iris, Boston, Carseats = map(prf.load_dataset, ("iris", "Boston", "Carseats"))
    rf = prf.randomForest("Species ~ .", iris)
    yield "import and a first fit"
    prf.predict(rf, iris, type="prob")
    yield "predict"
    rf = prf.randomForest("medv ~ .", Boston, importance=True)
    prf.predict(rf, Boston)
    yield "numbers, with importance"
    prf.randomForest("medv ~ .", Boston, mtry=13)
    yield "another mtry"
    prf.randomForest("Sales ~ .", Carseats)
    prf.randomForest("Urban ~ .", Carseats)
    yield "factors"
    gappy = Boston.assign(rm=Boston.rm.mask(np.arange(len(Boston)) % 7 == 0))
    prf.randomForest("medv ~ .", gappy, na_action=prf.na_learn)
    yield "missing values"
    prf.set_seed(1)
    prf.randomForest("medv ~ .", Boston)
    prf.randomForest("Species ~ .", iris)
    prf.set_seed(None)
    yield "a seed"
    prf.predict(prf.ranger("Species ~ .", iris, probability=True), iris)
    prf.ranger("medv ~ .", Boston)
    yield "ranger"
    prf.shap_values(rf, Boston[:20])
    yield "SHAP values"


if __name__ == "__main__":
    seconds, before = {}, 0.0
    for step in steps():
        seconds[step], before = time.process_time() - before, time.process_time()
    print(json.dumps(seconds))
