"""The lessons that read a data file, and what the last one says of ranger."""

import inspect
import re

from docs.lessons.draw import paths
from parity.outside_data import DATA, needs_outside_data
from parity.r import run_r
from pyrandomforest import randomForest
from tests.test_lessons import LESSONS, reads_a_file, run_lesson

BOOSTING, TIDYMODELS = filter(reads_a_file, LESSONS)


@needs_outside_data
def test_california_and_heart():
    run_lesson(BOOSTING, paths(DATA))


@needs_outside_data
def test_non_voters_are_classified_as_well_as_by_ranger(tmp_path):
    lesson = run_lesson(TIDYMODELS, paths(DATA))
    workflow = lesson["search"].best_estimator_
    for part in ("train", "test"):
        prepared = workflow["recipe"].transform(lesson[f"x_{part}"])
        prepared.assign(y=lesson[f"y_{part}"]).to_csv(tmp_path / part, index=False)
    theirs = run_r(
        f"""read <- function(file) read.csv(file, stringsAsFactors = TRUE)
        fit <- ranger::ranger(y ~ ., read("train"), 200, mtry = {workflow["forest"].mtry},
                              seed = 1, num.threads = 1, verbose = FALSE)
        cat(mean(predict(fit, read("test"))$predictions == read("test")$y))""",
        tmp_path,
    )
    assert abs(lesson["accuracy"] - float(theirs)) < 0.02


def test_the_table_names_arguments_that_exist():
    table = TIDYMODELS.read_text(encoding="utf-8").partition("|---|---|---|\n")[2]
    rows = re.findall(r"^\| `(.+?)` \|.*?\| (?:`(\w+)`)?", table, re.MULTILINE)
    formals = run_r("cat(names(formals(ranger::ranger)))").split()
    assert len(rows) == table.count("\n|") + 1
    assert {theirs for theirs, _ in rows} <= set(formals)
    assert {ours for _, ours in rows if ours} <= set(inspect.signature(randomForest).parameters)
