# Forests of ranger, and what R makes of them. `rows` and `trees` are set before this runs.
library(ranger)
set.seed(1)
table_of <- function(n) data.frame(
  a = runif(n), b = rnorm(n), g = factor(sample(c("w", "x", "y", "z"), n, TRUE), c("z", "x", "w", "y")),
  word = sample(c("up", "down", "flat"), n, TRUE), flag = runif(n) < 0.5,
  size = ordered(sample(c("S", "M", "L"), n, TRUE), c("S", "M", "L")))
with_gaps <- function(x) { for (name in c("a", "b", "g")) x[sample(nrow(x), nrow(x) / 5), name] <- NA; x }
x <- table_of(rows)
gappy <- with_gaps(x)
whole <- table_of(30)
new <- with_gaps(whole)
y <- 3 * x$a + x$b + 2 * (x$g %in% c("x", "y")) + (x$word == "up") + rnorm(rows, sd = 0.3)
kind <- factor(c("low", "mid", "top")[cut(rank(y), 3, labels = FALSE)], c("top", "none", "low", "mid"))
fit <- function(x, y, ...) suppressWarnings(ranger(x = x, y = y, num.trees = trees, ...))

fits <- list(
  ignore = fit(x, y, importance = "impurity", keep.inbag = TRUE),
  order = fit(x, y, respect.unordered.factors = "order", importance = "permutation", local.importance = TRUE),
  partition = fit(x, y, respect.unordered.factors = "partition", mtry = 6),
  extratrees = fit(x, y, splitrule = "extratrees"),
  maxstat = fit(x, y, splitrule = "maxstat"),
  corrected = fit(x, y, importance = "impurity_corrected"),
  gaps = fit(gappy, y),
  gaps_partition = fit(gappy, y, respect.unordered.factors = "partition", mtry = 6),
  classes = fit(x, kind),
  probability = fit(gappy, kind, probability = TRUE, respect.unordered.factors = "order"),
  numbers = fit(x, 10 * (y > 3) - 1, classification = TRUE),
  number_shares = fit(x, -as.integer(kind), probability = TRUE),
  logical = fit(x, y > 3),
  quantiles = ranger(x = x, y = y, num.trees = 4 * trees, quantreg = TRUE, keep.inbag = TRUE, sample.fraction = 0.3))

results <- function(f) {
  by_label <- function(p) p[, order(if (is.null(f$forest$levels)) f$forest$class.values else colnames(p))]
  as_plain <- function(p) if (is.factor(p)) as.character(p) else as.vector(if (is.matrix(p)) by_label(p) else p)
  p <- function(...) suppressWarnings(predict(f, new, ...))
  printed <- capture.output(print(f))
  found <- list(nodes = as.vector(p(type = "terminalNodes")$predictions), oob = as_plain(f$predictions),
                printed = printed[grep("^Type", printed):length(printed)], importance = unname(f$variable.importance),
                local = as.vector(f$variable.importance.local))
  if (f$treetype == "Classification") # R draws the winner of a tied vote.
    found$votes <- as.vector(if (is.null(f$forest$levels)) p(predict.all = TRUE)$predictions
                             else f$forest$levels[p(predict.all = TRUE)$predictions])
  else found$response <- as_plain(p()$predictions)
  if (!is.null(f$inbag.counts)) found$jack <- p(type = "se", se.method = "jack")$se
  if (!is.null(f$random.node.values)) {
    found$quantiles <- as.vector(p(type = "quantiles")$predictions)
    found$oob_quantiles <- as.vector(predict(f, type = "quantiles")$predictions)
  }
  Filter(Negate(is.null), found)
}
expected <- lapply(fits, results)

# Whole fits hold their packages' own code, which these files leave out.
part <- function(x) {
  if (!is.list(x) || inherits(x, c("ranger", "data.frame"))) return(x)
  kept <- attributes(x)
  `attributes<-`(lapply(unclass(x), function(each) if (!is.function(each) && !inherits(each, "model_spec")) part(each)), kept)
}
d <- cbind(x, y)
wrapped <- list()
if (requireNamespace("caret", quietly = TRUE))
  wrapped$caret <- caret::train(y ~ a + g + size, d, method = "ranger", num.trees = trees,
    trControl = caret::trainControl("none", returnData = FALSE),
    tuneGrid = data.frame(mtry = 3, splitrule = "variance", min.node.size = 5))
if (requireNamespace("workflows", quietly = TRUE)) {
  spec <- parsnip::set_engine(parsnip::rand_forest("regression", trees = !!trees), "ranger")
  wrapped$parsnip <- parsnip::fit(spec, y ~ a + g + size + word + log(a), d)
  wrapped$workflow <- parsnip::fit(workflows::workflow(y ~ ., spec), d)
}
for (name in names(wrapped)) expected[[name]] <- list(whole = unname(unlist(predict(wrapped[[name]], whole))))

saveRDS(c(fits, lapply(wrapped, part)), "ranger.rds", compress = "xz")
as_text <- function(x) as.data.frame(lapply(x, function(v) if (is.factor(v)) as.character(v) else v))
saveRDS(list(fits = expected, new = as_text(new), whole = as_text(whole)), "ranger_expected.rds", compress = "xz")
saveRDS(ranger(survival::Surv(time, status) ~ age, survival::veteran[1:12, ], num.trees = 1), "ranger_survival.rds")
