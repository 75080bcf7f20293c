"""The lessons that read a data file, and those that are checked against R."""

import numpy as np

from docs.lessons.draw import paths
from parity.outside_data import DATA, needs_outside_data
from parity.r import run_r
from tests.test_lessons import LESSONS, reads_a_file, run_lesson

BOOSTING, TIDYMODELS = filter(reads_a_file, LESSONS)


@needs_outside_data
def test_california_and_heart():
    run_lesson(BOOSTING, paths(DATA))


@needs_outside_data
def test_non_voters_are_classified_as_well_as_by_ranger(tmp_path):
    lesson = run_lesson(TIDYMODELS, paths(DATA))
    for part in ("train", "test"):
        lesson[part].to_csv(tmp_path / part, index=False)
    theirs = run_r(
        f"""read <- function(file) read.csv(file, stringsAsFactors = TRUE)
        fit <- ranger::ranger(voter_category ~ ., read("train"), 200, mtry = {lesson["fit"].mtry},
                              respect.unordered.factors = "order", seed = 1, verbose = FALSE)
        cat(mean(predict(fit, read("test"))$predictions == read("test")$voter_category))""",
        tmp_path,
    )
    assert lesson["accuracy"] > float(theirs) - 0.02


def test_the_two_class_study_has_rs_digits():
    printed = run_r("""suppressMessages({ library(caret); library(pROC) })
        seats <- ISLR::Carseats
        seats$High <- factor(ifelse(seats$Sales > 8, "Yes", "No"), c("Yes", "No"))
        seats$Sales <- NULL
        set.seed(1)
        rows <- createDataPartition(seats$High, p = 0.75, list = FALSE)
        training <- seats[rows, ]
        testing <- seats[-rows, ]
        steps <- c("nzv", "center", "scale")
        control <- trainControl("cv", 5, classProbs = TRUE, summaryFunction = twoClassSummary)
        set.seed(2)
        forest <- train(High ~ ., training, method = "rf", ntree = 100, preProcess = steps,
                        metric = "ROC", trControl = control)
        grid <- expand.grid(n.trees = c(100, 300), interaction.depth = 1:2, shrinkage = 0.1,
                            n.minobsinnode = 10)
        set.seed(2)
        boosted <- train(High ~ ., training, method = "gbm", tuneGrid = grid, preProcess = steps,
                         metric = "ROC", trControl = control, verbose = FALSE)
        curve <- function(fit) roc(testing$High, predict(fit, testing, type = "prob")$Yes,
                                   levels = c("No", "Yes"), direction = "<")
        compared <- resamples(list(forest = forest, boosted = boosted))
        show <- function(x) cat(sprintf("%a", unlist(x)), "\\n")
        show(forest$results$ROC)
        show(boosted$results$ROC)
        show(compared$values[-1])
        show(curve(boosted)$predictor)
        show(c(ci.auc(curve(boosted)), roc.test(curve(boosted), curve(forest))$p.value))""")
    *exact, tails = ([float.fromhex(v) for v in line.split()] for line in printed.splitlines())
    lesson = run_lesson(next(page for page in LESSONS if "two-class" in page.name))
    ours = [lesson[name].results.ROC for name in ("forest", "boosted")]
    ours += [lesson["compared"].values.iloc[:, 1:].to_numpy().ravel("F"), lesson["chance"]]
    for found, expected in zip(ours, exact, strict=True):
        np.testing.assert_array_equal(found, expected)
    # SciPy's normal distribution is not R's to the last bit.
    np.testing.assert_allclose([*lesson["interval"], lesson["test"].p_value], tails, rtol=1e-10)
