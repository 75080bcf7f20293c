"""The lessons that read a data file, what one says of ranger, and the two-class study in R."""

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
