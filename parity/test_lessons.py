"""The lessons that read a data file, and those that are checked against R."""

import numpy as np

from docs.lessons.draw import paths
from parity.outside_data import DATA, needs_outside_data
from parity.r import r_script, run_r
from tests.test_lessons import LESSONS, reads_a_file, run_lesson

BOOSTING, TIDYMODELS = filter(reads_a_file, LESSONS)


@needs_outside_data
def test_california_and_heart():
    run_lesson(BOOSTING, paths(DATA))


@needs_outside_data
def test_the_non_voters_study_has_rs_digits():
    """Neither the number of trees nor that of resamples moves R's stream, so R does few."""
    lesson = run_lesson(TIDYMODELS, paths(DATA))
    printed = run_r(f"""file <- "{lesson["nonvoters_file"]}"
        {r_script("nonvoters.R")}
        invisible(score(fit(workflow(steps, forest(trees = 1)), training(split))))
        flow <- workflow(steps, forest(trees = 100, mtry = tune()))
        ranges <- finalize(extract_parameter_set_dials(flow), training(split))
        folds <- vfold_cv(training(split), v = 5, repeats = 10, strata = voter_category)
        found <- tune_grid(flow, manual_rset(folds$splits[1:2], c("a", "b")),
          grid = grid_regular(ranges, levels = 10))
        best <- list(mtry = {lesson["best"].mtry.item()})
        tuned <- fit(finalize_workflow(flow, best), training(split))
        cat(sprintf("%a", c(collect_metrics(found, summarize = FALSE)$.estimate, score(tuned))))""")
    *first, last = map(float.fromhex, printed.split())
    figures = lesson["found"].collect_metrics(summarize=False)
    ours = figures.query("id == 'Repeat01' and id2 in ['Fold1', 'Fold2']")[".estimate"]
    np.testing.assert_allclose(ours, first, rtol=1e-12)
    assert f", {last:.10f})" in TIDYMODELS.read_text(encoding="utf-8")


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
