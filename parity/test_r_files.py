"""Forests that R fits and this package reads, and forests that this package writes for R."""

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal

from parity.r import run_r
from parity.r_fits import fit_in_r, fit_ranger_in_r, wrap_in_r
from pyrandomforest import (
    combine,
    getTree,
    grow,
    importance,
    load_dataset,
    na_exclude,
    randomForest,
    ranger,
    readRData,
    readRDS,
    saveRDS,
    set_seed,
)
from tests.interop.r_files import r_forests, rangers, test_unusual_fits as unusual
from tests.interop.r_files.r_forests import ANSWERS, NAMES, as_numeric, assert_is_rs_forest, read
from tests.interop.r_files.r_models import CARET, TIDYMODELS, assert_predicts_as_r
from tests.interop.r_files.test_ranger_files import assert_comes_back

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(never out of bag|Text pred|constant|no training)"
)


@pytest.fixture(
    scope="module", params=[(2, 300, 60, 53), (3, 90, 1, 11), (4, 150, 25, 33)], ids=str
)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_r")
    fit_in_r(folder, *request.param)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_reading(folder, name):
    assert_is_rs_forest(read(name, folder), name, folder)


def test_reading_a_whole_caret_model_and_a_workspace(folder):
    assert_is_rs_forest(read("caret", folder), "final_model", folder)
    assert_is_rs_forest(readRData(folder / "workspace.RData", **ANSWERS)["rf"], "subset", folder)


def test_caret_formula_fits_score_the_original_columns(tmp_path):
    wrap_in_r("caret.R", tmp_path, rows=150, trees=40)
    for name in CARET:
        assert_predicts_as_r(name, tmp_path)


def test_a_caret_fit_that_dropped_incomplete_rows_grows_on_its_whole_table(tmp_path):
    run_r(f"""saveRDS(caret::train(Temp ~ ., airquality, ntree = 20, na.action = na.omit,
        trControl = caret::trainControl("oob")), "{tmp_path / "fit.rds"}")""")
    fit, air = readRDS(tmp_path / "fit.rds"), load_dataset("airquality")
    whole, complete = (grow(fit, 5, data=rows) for rows in (air, air.dropna()))
    assert whole.ntree == 25
    assert whole.predict(air.dropna()).equals(complete.predict(air.dropna()))


def test_whole_parsnip_fits_and_workflows(tmp_path):
    packages = '"parsnip", "workflows", "recipes"'
    if "FALSE" in run_r(f"cat(sapply(c({packages}), requireNamespace, quietly = TRUE))"):
        pytest.skip(f"R lacks one of {packages}.")
    wrap_in_r("tidymodels.R", tmp_path, rows=150, trees=40)
    for name in TIDYMODELS:
        assert_predicts_as_r(name, tmp_path)


def test_unusual_fits(tmp_path):
    fit_ranger_in_r(tmp_path, rows=150, trees=20, script="unusual.R")
    for name in unusual.RANGER + unusual.CARET:
        unusual.assert_gives_rs_numbers(name, tmp_path, tmp_path)
    for name in unusual.expected_in(tmp_path).keys() & unusual.CLASSIFIERS:
        unusual.assert_classifies_as_r(name, tmp_path)


ODD_NAMES = [
    "my var",
    "2020",
    "a`b",
    "back\\slash",
    "größe",
    "in",
    "T",
    "log(a)",
    "new\nline",
    "x$y",
]
TERMS = [
    *("log(a)", "log(a, base = 3)", "np.sqrt(a)", "I(a^2 - 3 * b)", "I(-a / (b + 0.1))"),
    *("scale(a)", "I(a - mean(a))", "cut(a, 4)", "cut(a, c(0, 3, Inf), right = FALSE)"),
    *(
        "cut(a, 3, labels = FALSE)",
        "cut(a, c(1, 5, 9), include.lowest = TRUE, ordered_result = TRUE)",
    ),
    *("factor(b)", "ordered(b)", "as.factor(flag)", "factor(a > 5)", "C(big)", "factor(day)"),
    *('factor(b, labels = c("p", "q", "r", "s", "t"))', "as.numeric(g)", "as.integer(a)"),
    *("as.numeric(factor(word))", "as.numeric(cut(a, 3))", 'I(size > "S")', 'I(g == "größe")'),
    *('ifelse(a > 5, g, "none")', "ifelse(flag & b != 2 | !(a < 7), a, -1)", "is.na(a)"),
    *('I(word %in% c("x", "z"))', "I(b %in% 1:2)", "pmin(a, b, 3, na.rm = TRUE)", "round(a, 1)"),
    *("I(a %% 2 + b %/% 2)", 'I(day - as.Date("2020-01-10"))', "I(day + 1)", "as.character(b)"),
    *("I(a > quantile(a, 0.3))", "as.logical(b)", "I(`my var` * 2)"),
    *("I(a %in% c(1, NA))", 'I(ifelse(a > 5, word, NA) %in% c("x", NA))'),
]

# R's own copy of `rows()`, as a user of R might hold it: levels in other orders, text for
# factors, numbers for levels that are numbers, and clock times in a zone that is not UTC.
_ROWS_IN_R = """
d <- readRDS("rows.rds")
d$g <- factor(as.character(d$g), c("b", "größe", "other", "z"))
d$h <- as.numeric(as.character(d$h)); d$big <- as.numeric(d$big)
d$size <- as.character(d$size); d$word <- factor(d$word, c("z", "x", "y"))
d$day <- as.Date(d$day, origin = "1970-01-01")
d$zoned <- as.POSIXct(d$when, origin = "1970-01-01", tz = "Asia/Tokyo")
d$when <- as.POSIXct(format(d$zoned, tz = "UTC"), tz = "America/Lima")
d$lag <- as.difftime(d$b, units = "hours")
d$note <- NA
d$a[2] <- NA
"""


def rows(seed, count):
    rng = np.random.default_rng(seed)

    def spread(labels):
        return rng.permutation(np.resize(labels, count))

    table = pd.DataFrame(
        {
            "a": rng.uniform(1, 9, count),
            "b": spread(np.arange(5.0)),
            "flag": rng.random(count) > 0.5,
            "g": pd.Categorical(spread(["z", "b", "größe"]), ["z", "b", "größe"]),
            "h": pd.Categorical(spread(range(53))),
            "big": spread([1e5, 2e5, 0.1]),
            "size": pd.Categorical(spread(list("SML")), list("SML"), ordered=True),
            "word": spread(list("xyz")),
            "day": 18262.0 + spread(range(20)),
            "when": 1.6e9 + 1300 * rng.integers(200, size=count),
            **{name: rng.random(count) for name in ODD_NAMES},
        }
    )
    return table.assign(y=table.a + table.b + 3 * (table.g == "b") + 3 * rng.normal(size=count))


def in_python(table):
    when = pd.to_datetime(table.when, unit="s")
    return table.assign(
        day=pd.to_datetime(table.day, unit="D"),
        when=when,
        zoned=when.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        lag=pd.to_timedelta(table.b, unit="h"),
        k=pd.qcut(table.y, 3, labels=["low", "mid", "high"]),
    )


def _forests(d):
    x = d.drop(columns=["y", "k"]).set_axis([f"row {k // 2}" for k in range(len(d))])
    y, k = d.y.to_numpy(), d.k.array
    everything = {"localImp": True, "proximity": True, "keep_inbag": True, "keep_forest": True}

    def fit(*args, **kwargs):
        return randomForest(*args, **{"ntree": 15, "random_state": 1, **kwargs})

    forests = {
        "regression": fit(x, y, x[:9], y[:9], **everything),
        "classification": fit(x, k, x[:9], k[:9], cutoff=[0.21, 0.32, 0.47], **everything),
        "counts": fit("factor(flag) ~ a + g", d, norm_votes=False, importance=True),
        "logged": fit("log(a) ~ b + g + h", d),
        "corrected": fit(x, y, corr_bias=True),
        "stumps": fit(x, y, maxnodes=1, ntree=1),
        "one column": fit("y ~ g", d, importance=True),
        "matrix": fit(d[["a", "b"]].to_numpy(), k),
        "no trees": fit(x, k, x[:9]),
        "unsupervised": fit(x, **everything),
        "excluded": fit("y ~ a + g", d.assign(a=d.a.mask(d.b == 1)), na_action=na_exclude),
        "combined": combine(fit("k ~ a + h", d[:100]), fit("k ~ a + h", d[100:])),
    }
    # Alone beside a column of noise, a term is split on at every point that it has.
    forests |= {term: fit(f"y ~ {term} + `in`", d, mtry=2, ntree=5) for term in TERMS}
    set_seed(1)
    forests["stream regression"] = randomForest(x, y, ntree=15, importance=True)
    forests["stream classification"] = randomForest(x, k, ntree=15, importance=True)
    set_seed(None)
    for name in ("terms", "unlabelled", "xy_regression", "xy_classification"):
        forests[f"R's {name}"] = read(name)
    return forests


_ASK_R = """
suppressMessages(library(randomForest)); pdf(NULL); T <- a <- 0
use <- function(rf, new) {
  if (is.null(rf$terms)) new <- unname(as.matrix(na.omit(new[c("a", "b")])))
  found <- list(importance = importance(rf), plotted = if (nrow(rf$importance) > 1) varImpPlot(rf))
  if (isTRUE(rf$forest$nrnodes > 1)) found$tree <- getTree(rf, rf$ntree)
  if (!is.null(rf$forest) && rf$type != "unsupervised") {
    found$new <- predict(rf, new, type = if (rf$type == "regression") "response" else "prob")
    found$class <- predict(rf, new)
    found$alone <- predict(rf, new[1, , drop = FALSE])
    if (!is.null(rf$y)) found$out_of_bag <- predict(rf)
    if (rf$forest$nrnodes > 1) getTree(rf, 1, labelVar = TRUE)
  }
  if (!is.null(rf$y)) plot(rf)
  if (is.factor(rf$y) && !anyNA(rf$predicted)) margin(rf)
  if (!is.null(rf$proximity)) outlier(rf$proximity)
  c(lapply(Filter(length, found), as.numeric), list(printed = capture.output(print(rf))))
}
saveRDS(lapply(seq_len(count) - 1, function(k) {
  tryCatch(use(readRDS(paste0(k, ".rds")), d),
           error = function(e) list(error = conditionMessage(e)))
}), "said.rds")
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Return the new rows, and each forest with what R said of its file."""
    folder, new = tmp_path_factory.mktemp("for_r"), rows(2, 60)
    new["h"] = new.h.astype(int).clip(1, 35)  # The levels that the forests from R know too.
    forests = _forests(in_python(rows(1, 200)))
    for number, rf in enumerate(forests.values()):
        saveRDS(rf, folder / f"{number}.rds", [True, False, "bzip2", "xz", "zstd"][number % 5])
    rdata.write_rds(folder / "rows.rds", new.astype({"g": object, "size": object, "word": object}))
    run_r(f"count <- {len(forests)}\n{_ROWS_IN_R}{_ASK_R}", folder)
    said = rdata.read_rds(folder / "said.rds")
    new = in_python(new).assign(a=new.a.mask(new.index == 1))
    return new, dict(zip(forests, zip(forests.values(), said, strict=True), strict=True))


WRITTEN = [
    *("regression", "classification", "counts", "logged", "corrected", "stumps", "one column"),
    *("matrix", "no trees", "unsupervised", "excluded", "combined", "stream regression"),
    *("stream classification", "R's terms", "R's unlabelled", "R's xy_regression"),
    *("R's xy_classification", *TERMS),
]


@pytest.mark.parametrize("name", WRITTEN)
def test_writing(written, name):
    new, (rf, said) = written[0], written[1][name]
    assert "error" not in said, said["error"]
    assert_allclose(said["importance"], as_numeric(importance(rf)), rtol=1e-12)
    printed = " ".join(said["printed"]).lower()  # R's True is TRUE.
    assert printed.split() == repr(rf).lower().partition("bias corr")[0].split()
    if rf.forest is not None and name not in ("corrected", "stumps"):  # R fails on these.
        assert_array_equal(said["tree"], as_numeric(getTree(rf, rf.ntree)))
    if rf.forest is None or rf.type == "unsupervised":
        return
    new = new[["a", "b"]].dropna().to_numpy() if name == "matrix" else new
    kind = "response" if rf.type == "regression" else "prob"
    ours = rf.predict(new, type=kind)
    assert_allclose(said["new"], as_numeric(ours), rtol=1e-13 if name == "corrected" else 0)
    if rf.type == "regression":
        assert said["alone"] == said["new"][0]
    else:
        scores = np.sort(ours / rf.forest.cutoff)
        clear = scores[:, -1] > scores[:, -2] + 1e-9  # R draws for a tie.
        assert_array_equal(said["class"][clear], as_numeric(rf.predict(new))[clear])
    if rf.y is not None:
        assert_array_equal(said["out_of_bag"], as_numeric(rf.predict()))


def test_r_stops_where_it_would_otherwise_guess(tmp_path):
    d = in_python(rows(1, 100))
    saveRDS(randomForest("y ~ a + T + as.numeric(day)", d, ntree=5), tmp_path / "rf.rds")
    said = run_r(
        """
        suppressMessages(library(randomForest)); rf <- readRDS("rf.rds"); a <- 1
        new <- data.frame(a = 1, T = 1, day = Sys.Date())
        timed <- transform(new, day = Sys.time())
        for (bad in list(new[-1], transform(new, a = "1"), timed, new[-2]))
          cat(tryCatch(predict(rf, bad), error = conditionMessage), "\\n")
        """,
        tmp_path,
    ).splitlines()
    assert "'a' not found" in said[0]
    assert "non-numeric" in said[1]
    assert "cannot take times from the column day" in said[2]
    assert "'T' not found" in said[3]


def test_a_very_wide_forest_and_the_use_of_rs_other_functions(tmp_path):
    x = np.random.default_rng(1).integers(2, size=(12, 3000)).astype(float)
    wide = pd.DataFrame(x).add_prefix("v")
    rf = randomForest(wide, np.arange(12.0), ntree=5, random_state=1)
    saveRDS(rf, tmp_path / "wide.rds")
    x.tofile(tmp_path / "x")
    saveRDS(randomForest("y ~ a + g", r_forests.table(), ntree=5), tmp_path / "small.rds")
    run_r(
        """
        suppressMessages(library(randomForest))
        x <- matrix(readBin("x", 0, 36000), 12, byrow = TRUE)
        colnames(x) <- paste0("v", 0:2999)
        writeBin(unname(predict(readRDS("wide.rds"), x)), "predicted")
        small <- readRDS("small.rds"); new <- data.frame(a = 1:5, g = factor("b"))
        stopifnot(all.equal(predict(combine(small, small), new), predict(small, new)))
        stopifnot(length(partialPlot(small, new, a, plot = FALSE)$y) == 5)
        """,
        tmp_path,
    )
    assert_array_equal(np.fromfile(tmp_path / "predicted"), rf.predict(wide))


def test_a_forest_without_its_rows_predicts_the_same_in_r(tmp_path):
    d = r_forests.table()[["y", "a", "g"]]
    numbers = randomForest("y ~ .", d, ntree=20, corr_bias=True, random_state=1)
    classes = randomForest("g ~ .", d, ntree=20, random_state=1)
    saveRDS(numbers, tmp_path / "numbers.rds", keep_rows=False)
    saveRDS(classes, tmp_path / "classes.rds", keep_rows=False)
    rdata.write_rds(tmp_path / "rows.rds", d.astype({"g": object}))
    run_r(
        """
        suppressMessages(library(randomForest)); d <- readRDS("rows.rds")
        numbers <- readRDS("numbers.rds"); classes <- readRDS("classes.rds")
        print(numbers); print(classes); predict(classes, d)
        writeBin(as.numeric(c(predict(numbers, d), predict(classes, d, type = "prob"))), "said")
        """,
        tmp_path,
    )
    ours = [as_numeric(numbers.predict(d)), as_numeric(classes.predict(d, type="prob"))]
    assert_allclose(np.fromfile(tmp_path / "said"), np.concatenate(ours), rtol=1e-13)


_ASK_RANGER = """
library(ranger)
d <- readRDS("rows.rds")
d[] <- lapply(d, function(column) replace(column, column %in% "", NA))
d$g <- factor(d$g); d$flag <- as.logical(d$flag)
d$day <- as.Date(d$day); d$when <- as.POSIXct(d$when, tz = "Asia/Tokyo")
use <- function(fit) {
  p <- function(...) predict(fit, d, ...)
  treeInfo(fit)
  found <- list(
    nodes = p(type = "terminalNodes")$predictions, new = p()$predictions,
    alone = predict(fit, d[1, ], type = "terminalNodes")$predictions,
    each = p(predict.all = TRUE)$predictions, out_of_bag = fit$predictions,
    importance = if (fit$importance.mode != "none") importance(fit))
  if (!is.null(fit$inbag.counts) && fit$treetype == "Regression")
    found$se <- p(type = "se", se.method = "jack")$se
  if (!is.null(fit$random.node.values)) {
    found$quantiles <- p(type = "quantiles")$predictions
    found$oob_quantiles <- predict(fit, type = "quantiles")$predictions
  }
  c(lapply(Filter(length, found), as.numeric), list(printed = capture.output(print(fit))))
}
files <- list.files(pattern = "^fit")
saveRDS(sapply(files, function(file) use(readRDS(file)), simplify = FALSE), "said.rds")
"""


def _ranger_of(kind):
    return rangers.fitted(kind, 1000, 200 if kind == "quantiles" else 20)


@pytest.fixture(scope="module")
def written_rangers(tmp_path_factory):
    """Return the new rows, and what R's ranger said of each file."""
    folder, new = tmp_path_factory.mktemp("for_ranger"), rangers.table(2, 500)[0]
    for kind in rangers.KINDS:
        for keep_rows in (True, False):
            saveRDS(_ranger_of(kind), folder / f"fit {kind} {keep_rows}", keep_rows=keep_rows)
    plain = new.assign(
        day=(new.day - pd.Timestamp(0)).dt.days,
        when=(new.when - pd.Timestamp(0, tz="UTC")).dt.total_seconds(),
        **{name: new[name].astype(object).fillna("") for name in [*rangers.WIDTHS, "size"]},
    )
    rdata.write_rds(folder / "rows.rds", plain)
    run_r(_ASK_RANGER, folder)
    return new, rdata.read_rds(folder / "said.rds")


@pytest.mark.parametrize("keep_rows", [True, False])
@pytest.mark.parametrize("kind", rangers.KINDS)
def test_writing_for_ranger(written_rangers, kind, keep_rows):
    fit, new, said = (
        _ranger_of(kind),
        written_rangers[0],
        written_rangers[1][f"fit {kind} {keep_rows}"],
    )
    nodes = fit.predict(new, type="terminalNodes").predictions
    assert_array_equal(said["nodes"], as_numeric(nodes))
    assert_array_equal(said["alone"], nodes.iloc[0])
    each = fit.predict(new, predict_all=True).predictions
    assert_array_equal(said["each"], as_numeric(each))
    clear = slice(None)
    if fit.treetype == "Classification":  # R draws for a tie.
        clear = each.mode(axis=1).count(axis=1) == 1
    assert_allclose(
        said["new"][clear], as_numeric(fit.predict(new).predictions)[clear], 1e-12, 1e-14
    )
    assert " ".join(said["printed"]).split() == repr(fit).split()
    if fit.variable_importance is not None:
        assert_array_equal(said["importance"], fit.variable_importance)
    if not keep_rows:
        assert not said.keys() & {"out_of_bag", "se", "quantiles"}
        return
    assert_array_equal(said["out_of_bag"], as_numeric(fit.predictions))
    if kind == "regression":
        assert_allclose(said["se"], fit.predict(new, type="se", se_method="jack").se, 1e-9)
    if kind == "quantiles":
        assert_allclose(
            said["oob_quantiles"], as_numeric(fit.predict(type="quantiles").predictions)
        )
        # R has one response of each leaf, so its figure is near the quantile that was asked for.
        low, high = (
            as_numeric(
                fit.predict(
                    new, type="quantiles", quantiles=np.add([0.1, 0.5, 0.9], off)
                ).predictions
            )
            for off in (-0.08, 0.08)
        )
        assert ((low <= said["quantiles"]) & (said["quantiles"] <= high)).all()


@pytest.mark.parametrize("kind", rangers.KINDS)
def test_a_file_for_ranger_is_read_here_too(kind, tmp_path):
    assert_comes_back(_ranger_of(kind), rangers.table(2, 500)[0], tmp_path)


def test_rs_ranger_takes_a_bare_matrix_as_a_data_frame(tmp_path):
    x = np.random.default_rng(1).random((30, 2))
    fit = ranger(x=x, y=x[:, 0], num_trees=5, seed=1)
    saveRDS(fit, tmp_path / "fit.rds")
    x.tofile(tmp_path / "x")
    run_r(
        """
        library(ranger); x <- matrix(readBin("x", 0, 60), 30, byrow = TRUE)
        writeBin(predict(readRDS("fit.rds"), data.frame(x))$predictions, "said")
        """,
        tmp_path,
    )
    assert_allclose(np.fromfile(tmp_path / "said"), fit.predict(x).predictions, 1e-13)


@pytest.mark.parametrize("response", ["Surv(time, status) ~ ., veteran", "x = x, y = y"])
def test_survival_forests_travel_both_ways(response, tmp_path):
    veteran = load_dataset("veteran")
    ours = ranger("Surv(time, status) ~ .", veteran, 20, time_interest=30, random_state=1)
    saveRDS(ours, tmp_path / "ours.rds")
    run_r(f"""library(survival); library(ranger); setwd("{tmp_path}")
      x <- veteran[-(3:4)]; y <- Surv(veteran$time, veteran$status)
      saveRDS(theirs <- ranger({response}, num.trees = 20, respect.unordered.factors = TRUE),
        "r.rds")
      print(ours <- readRDS("ours.rds"))
      saveRDS(lapply(list(ours, theirs), function(fit) predict(fit, veteran)$chf), "chf.rds")""")
    fits = ours, readRDS(tmp_path / "r.rds")
    for fit, expected in zip(fits, rdata.read_rds(tmp_path / "chf.rds"), strict=True):
        assert_allclose(fit.predict(veteran).chf, expected, atol=1e-13)
