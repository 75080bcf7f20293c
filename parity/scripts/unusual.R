# Forests of ranger and caret that were fitted in unusual ways, and what R predicts from them.
# `rows` and `trees` are set before this runs.
suppressMessages({ library(randomForest); library(ranger); library(caret) })
set.seed(1)
make <- function(n) data.frame(
  a = round(runif(n), 2), g = factor(sample(rep_len(c("p", "q", "r"), n))),
  cyl = factor(sample(rep_len(c(4, 6, 8), n))))
d <- make(rows)
y <- round(d$a + c(5, 1, 3)[d$g] + (d$cyl == 6) + rnorm(rows, sd = 0.1), 1)
kind <- factor(c("low", "mid", "top")[cut(rank(y + rnorm(rows)), 3, labels = FALSE)], c("top", "low", "mid"))
whole <- make(15)
gaps <- replace(whole, "g", list(replace(whole$g, 1:6, NA)))
# Level r becomes NA, which is put between the other two.
na_level <- function(x) replace(x, "g", list(factor(x$g, c("p", NA, "q"), exclude = NULL)))
without_r <- function(x) na_level(replace(x, "g", list(factor(x$g, c("p", "q")))))

fits <- expected <- list()
keep <- function(name, fit, new = NULL, predicted = suppressWarnings(predict(fit, new)), ...) {
  if (inherits(fit, "train")) { # A whole model holds caret's own code.
    fit$control <- fit$control["predictionBounds"]
    fit$finalModel$call <- NULL
    parts <- c("finalModel", "terms", "contrasts", "xlevels", "method", "control", "yLimits")
    stored <- structure(fit[intersect(parts, names(fit))], class = class(fit))
  } else stored <- fit
  fits[[name]] <<- stored
  if (is.null(new)) return(invisible())
  if (is.list(predicted)) predicted <- predicted[[1]]
  as_text <- function(v) if (is.factor(v)) as.character(v) else v
  expected[[name]] <<- list(new = as.data.frame(lapply(new, as_text)), predicted = as_text(unname(predicted)), ...)
}
grown <- function(x, ...) ranger(x = x, y = y, num.trees = trees, mtry = 3, oob.error = FALSE, ...)
by_sets <- function(x) grown(x, respect.unordered.factors = "partition")

keep("gaps_in_a_set", by_sets(replace(d, "g", list(replace(d$g, 1:4, NA)))), gaps)
keep("gaps_beside_a_set", by_sets(replace(d, "a", list(replace(d$a, 1:4, NA)))), gaps)
for (mode in c("ignore", "order", "partition"))
  keep(paste0("na_level_", mode), grown(without_r(d), respect.unordered.factors = mode), without_r(gaps))
keep("settings_as_factors", grown(d, splitrule = factor("variance"), importance = factor("impurity")), whole)

# The layout of ranger before 0.11.5, with the response as the column `place`.
as_old <- function(fit, place) {
  fit$forest$dependent.varID <- place
  fit$forest$split.varIDs <- Map(function(ids, children) ids + (ids >= place & children[[1]] > 0),
                                 fit$forest$split.varIDs, fit$forest$child.nodeIDs)
  fit$forest$is.ordered <- append(fit$forest$is.ordered, TRUE, place)
  fit
}
plain <- grown(d)
keep("response_first", as_old(plain, 0), whole)
keep("response_inside", as_old(plain, 1), whole)
# R misplaces is.ordered in converting, so the forest as it was grown gives the right numbers.
sets <- by_sets(d)
keep("response_before_sets", as_old(sets, 0), whole, predict(sets, whole))
plain$forest$covariate.levels <- NULL
keep("no_labels", plain, whole)
keep("text_column", randomForest(data.frame(cyl = as.character(d$cyl)), y, ntree = 1))

tuned <- function(formula, data, method = "rf", ...) {
  size <- if (identical(method, "ranger")) list(num.trees = trees) else list(ntree = trees)
  grid <- if (identical(method, "ranger")) data.frame(mtry = 2, splitrule = "gini", min.node.size = 3)
          else data.frame(mtry = 2)
  environment(formula) <- globalenv()
  do.call(train, c(list(formula, data, method = method, tuneGrid = grid, trControl = trainControl("none", ...)), size))
}
with_y <- cbind(d, y, kind)
fit <- tuned(y ~ a + g, cbind(without_r(d), y))
keep("caret_na_level", fit, without_r(gaps), predict(fit, without_r(gaps)))
own <- getModelInfo("rf", regex = FALSE)$rf
own$fit <- function(x, y, ...) randomForest(x, log(y), ntree = 1)
own$predict <- function(modelFit, newdata, ...) exp(predict(modelFit, newdata))
keep("caret_own_method", tuned(y ~ a + g, with_y, own))
for (name in c("above", "below", "far", "automatic")) {
  bounds <- list(above = c(NA, 4), below = c(3, NA), far = c(0, NA), automatic = c(TRUE, TRUE))[[name]]
  fit <- tuned(y ~ a + g, with_y, predictionBounds = bounds)
  keep(paste0("caret_bounds_", name), fit, whole, predict(fit, whole))
}
fit <- tuned(kind ~ a + g, with_y, "ranger", classProbs = TRUE)
keep("caret_classes", fit, whole, predict(fit, whole), shares = as.list(predict(fit, whole, type = "prob")))
keep("caret_votes", tuned(kind ~ a + g, with_y, "ranger"))

if (requireNamespace("workflows", quietly = TRUE)) {
  part <- function(x) {
    if (!is.list(x) || inherits(x, c("ranger", "data.frame"))) return(x)
    kept <- attributes(x)
    `attributes<-`(lapply(unclass(x), function(each) if (!is.function(each) && !inherits(each, "model_spec")) part(each)), kept)
  }
  spec <- parsnip::set_engine(parsnip::rand_forest("classification", trees = !!trees), "ranger")
  wrapped <- list(parsnip_classes = parsnip::fit(spec, kind ~ a + g, with_y),
                  workflow_classes = parsnip::fit(workflows::workflow(kind ~ a + g, spec), with_y))
  for (name in names(wrapped)) {
    shares <- setNames(as.list(predict(wrapped[[name]], whole, type = "prob")), levels(kind))
    keep(name, part(wrapped[[name]]), whole, predict(wrapped[[name]], whole), shares = shares)
  }
}
saveRDS(fits, "unusual.rds", compress = "xz")
saveRDS(expected, "unusual_expected.rds", compress = "xz")
