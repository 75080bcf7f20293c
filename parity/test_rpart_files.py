"""`readRDS` of rpart's trees, bare and wrapped, against R's predictions."""

import pytest
import rdata
from numpy.testing import assert_allclose

from parity.r import run_r
from pyrandomforest import load_dataset, readRDS

_TREE = 'parsnip::decision_tree("regression")'
FITS = {
    "numbers": "rpart::rpart(Sales ~ . + log(Price), d)",
    "classes": 'rpart::rpart(US ~ ., d, parms = list(prior = c(.5, .5), split = "information"))',
    "root": "rpart::rpart(Sales ~ ., d, cp = 1)",
    "caret": 'caret::train(Sales ~ ., d, "rpart", preProcess = "scale", tuneLength = 8)',
    "parsnip": f"parsnip::fit({_TREE}, Sales ~ ., d)",
    "workflow": f"""parsnip::fit(workflows::workflow(recipes::step_dummy(
      recipes::recipe(Sales ~ ., d), Urban), {_TREE}), d)""",
}


@pytest.mark.parametrize("kind", FITS)
def test_it_predicts_as_r_does(kind, tmp_path):
    gaps = kind != "caret"  # caret drops incomplete rows.
    run_r(
        f"""d <- ISLR::Carseats; d$ShelveLoc <- ordered(d$ShelveLoc, c("Bad", "Medium", "Good"))
        saveRDS(fit <- {FITS[kind]}, "fit.rds")
        if ({int(gaps)}) d$Price[1:50] <- d$ShelveLoc[30:80] <- d$Advertising[1:99] <- NA
        saveRDS(as.numeric(unlist(predict(fit, d))), "predicted.rds")""",
        tmp_path,
    )
    new = load_dataset("Carseats")
    if gaps:
        new = new.astype({"Price": float, "Advertising": float})
        new.loc[:49, "Price"] = new.loc[29:79, "ShelveLoc"] = new.loc[:98, "Advertising"] = None
    found = readRDS(tmp_path / "fit.rds").predict(new).to_numpy().ravel("F")
    assert_allclose(found, rdata.read_rds(tmp_path / "predicted.rds"), rtol=1e-12)
