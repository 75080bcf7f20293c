"""What whole cases cannot hold: large grids, method="ranger", and preprocessing in R's files."""

import numpy as np
import pandas as pd
import pytest

from parity.r import run_r
from pyrandomforest import caret, load_dataset, readRDS, runif, set_seed
from pyrandomforest.data import Schema, Variable, read_training
from pyrandomforest.model.dummies import MAX_ORDERED_LEVELS, polynomial_contrasts
from pyrandomforest.packages.caret.methods import METHODS, mtry_steps


def test_default_grids_are_carets():
    sizes = [(p, n) for p in [*range(2, 40), *range(495, 600), 1024, 5000] for n in (1, 3, 4, 15)]
    calls = "\n".join(f"show({width}, {length})" for width, length in sizes)
    printed = run_r(f"""suppressMessages(library(caret))
        grid <- getModelInfo("rf", regex = FALSE)$rf$grid
        show <- function(p, n) {{
          capture.output(found <- grid(matrix(0, 2, p), c(1.5, 2), n))
          cat(found$mtry, "\\n")
        }}
        {calls}""")
    for (width, length), line in zip(sizes, printed.splitlines(), strict=True):
        schema = Schema(tuple(map(Variable, range(width))), Variable("y"))
        assert mtry_steps(schema, length) == list(map(int, line.split())), (width, length)


def test_polynomial_contrasts_are_rs_to_rounding():
    printed = run_r(
        f'for (n in 2:{MAX_ORDERED_LEVELS}) cat(sprintf("%a", contr.poly(n)), "\\n")'
    ).splitlines()
    assert len(printed) == MAX_ORDERED_LEVELS - 1
    for count, line in enumerate(printed, 2):
        expected = list(map(float.fromhex, line.split()))
        # R's last digits depend on its CPU. The quick tests hold ours to a record, bit for bit.
        np.testing.assert_allclose(polynomial_contrasts(count).ravel("F"), expected, 0, 1e-8)


@pytest.mark.parametrize("response", ["Sales", "US"])
@pytest.mark.parametrize("length", [1, 3])
def test_rangers_default_grid_is_carets(response, length):
    printed = run_r(f"""d <- ISLR::Carseats
        grid <- caret::getModelInfo("ranger", regex = FALSE)$ranger$grid
        write.table(grid(d[-1], d${response}, {length}), quote = FALSE, row.names = FALSE)""")
    rows = read_training(f"{response} ~ .", None, load_dataset("Carseats"), scope={})
    ours = [" ".join(map(str, each.values())) for each in METHODS["ranger"].grid(rows, length)]
    assert ours == printed.splitlines()[1:]


def test_tuning_ranger_gives_rs_folds_its_next_draw_and_nearly_its_figures():
    printed = run_r("""suppressMessages(library(caret))
        set.seed(1)
        fit <- train(Sales ~ ., ISLR::Carseats, "ranger", trControl = trainControl("cv", 5))
        invisible(predict(fit, ISLR::Carseats))
        cat(sprintf("%.17g", c(runif(1), sum(fit$control$index$Fold1 - 1), fit$results$RMSE)))""")
    draw, rows, *errors = map(float, printed.split())
    set_seed(1)
    seats = load_dataset("Carseats")
    fit = caret.train("Sales ~ .", seats, "ranger", trControl=caret.trainControl("cv", 5))
    fit.predict(seats)
    assert (runif(1)[0], fit.control.index["Fold1"].sum()) == (draw, rows)
    np.testing.assert_allclose(fit.results.RMSE, errors, rtol=0.02)


@pytest.mark.filterwarnings("ignore:.*missing values")
def test_a_fit_from_rs_files_brings_its_preprocessing(tmp_path):
    printed = run_r(
        """suppressMessages(library(caret))
        d <- ISLR::Carseats
        d$Price[1:20] <- NA
        d$`a b` <- d$Age * 3 + d$Education / 100
        keep <- function(name, ...) {
          fit <- train(..., trControl = trainControl("none", preProcOptions = list(cutoff = 0.8)))
          saveRDS(fit, name)
          cat(sprintf("%a", predict(fit, d, na.action = na.pass)), "\\n")
        }
        steps <- c("medianImpute", "center", "scale", "corr")
        one <- data.frame(mtry = 3)
        keep("formula", Sales ~ . + US:Age + log(Income), d, ntree = 20, preProcess = steps,
             tuneGrid = one, na.action = na.pass)
        keep("table", d[-1], d$Sales, ntree = 20, preProcess = c("range", "medianImpute"),
             tuneGrid = one)
        keep("ranger", Sales ~ Price + Age + ShelveLoc, d, "ranger", num.trees = 20,
             preProcess = steps, na.action = na.pass)
        keep("pca", Sales ~ log(Age) + sqrt(Income) + US, d, ntree = 20, preProcess = "pca")
        keep("pca-table", d[-1], d$Sales, ntree = 20,
             preProcess = c("medianImpute", "pca"), tuneGrid = one)
        keep("other", Sales ~ Age + Income, d, ntree = 2, preProcess = "BoxCox")""",
        tmp_path,
    ).splitlines()
    d = load_dataset("Carseats").astype({"Price": float})
    d.loc[:19, "Price"], d["a b"] = np.nan, d.Age * 3 + d.Education / 100
    expected = pd.DataFrame([list(map(float.fromhex, line.split())) for line in printed])
    for place, name in enumerate(["formula", "table"]):
        np.testing.assert_array_equal(readRDS(tmp_path / name).predict(d), expected.iloc[place])
    ranger = readRDS(tmp_path / "ranger").predict(d).predictions
    np.testing.assert_allclose(ranger, expected.iloc[2], rtol=1e-12)
    for place, name in enumerate(["pca", "pca-table"], 3):
        np.testing.assert_array_equal(readRDS(tmp_path / name).predict(d), expected.iloc[place])
    with pytest.raises(ValueError, match=r"'BoxCox'.*caret transforms the predictors"):
        readRDS(tmp_path / "other")
