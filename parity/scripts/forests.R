# Fits forests of every kind, saves each as NAME.rds, and writes what R says of them to expected.rds.
# The caller sets `seed`, `rows`, `trees`, `widest` (the levels of the factor h) and `for_fixtures`.
suppressMessages({ library(randomForest); library(caret) })
set.seed(seed)

make <- function(n) {
  spread <- function(labels) sample(rep_len(labels, n))
  d <- data.frame(
    a = runif(n, 1, 9), b = sample(0:4, n, TRUE), flag = runif(n) > 0.5,
    g = factor(spread(c("z", "b", "größe")), c("z", "b", "größe", "unused")),
    h = factor(spread(seq_len(widest)), seq_len(widest)),
    size = ordered(spread(c("S", "M", "L")), c("S", "M", "L")), word = spread(c("x", "y", "z")),
    day = as.Date("2020-01-01") + sample(50, n, TRUE),
    when = as.POSIXct("2020-01-01", tz = "UTC") + 1300 * sample(200, n, TRUE)
  )
  d$y <- d$a + d$b + 2 * as.numeric(d$size) + 3 * (d$g == "b") + as.numeric(d$h) %% 3 + rnorm(n)
  d$k <- cut(rank(d$y), 3, c("low", "mid", "high"))
  d
}
d <- make(rows)
new <- make(max(30, widest))
x <- c("a", "b", "flag", "g", "h", "size")
gaps <- transform(d, a = replace(a, c(2, 7), NA))
few <- new[1:8, ]
fit <- function(...) eval.parent(substitute(randomForest(..., ntree = trees)))

# The formula's environment holds promises, byte code, raw bytes and more, and is saved with it.
inside <- function(data, unused, ...) {
  helper <- compiler::cmpfun(function(v, by = 2) { for (i in 1:2) v <- c(v, i) * by; v ~ a })
  others <- list(raw(3), 1i, sum, `if`, quote(x[, 1]), 1:1e9, asNamespace("base"), emptyenv(),
                 as.environment("package:stats"), asNamespace("stats"), new("externalptr"),
                 rlang::new_weakref(globalenv()), getClass("missing")@className, expression(1))
  randomForest(k ~ a + g, data, ntree = trees)
}
environment(inside) <- globalenv()

forests <- list(
  classification = fit(k ~ a + b + flag + g + h, d, localImp = TRUE, proximity = TRUE,
                       keep.inbag = TRUE, cutoff = c(0.2, 0.3, 0.5)),
  regression = fit(y ~ a + b + flag + g + h, d, localImp = TRUE, keep.inbag = TRUE),
  xy_classification = fit(d[x], d$k, few[x], few$k, keep.forest = TRUE, norm.votes = FALSE,
                          proximity = TRUE),
  xy_regression = fit(d[x], d$y, few[x], few$y, keep.forest = TRUE, proximity = TRUE),
  no_trees = fit(d[x], d$k, few[x], importance = TRUE),
  matrix = fit(unname(as.matrix(d[c("a", "b")])), d$y, maxnodes = 6),
  unsupervised = fit(d[c("a", "g")], importance = TRUE, keep.inbag = TRUE, keep.forest = TRUE),
  terms = fit(log(y) ~ a + b + g + log(a) + I(a^2 - pi * b) + scale(a) + factor(b) +
                cut(a, c(0, 4.5, Inf)) + as.numeric(g) + ifelse(g == "z" & b > 1, -a, 0) + a:b, d),
  unlabelled = fit(ordered(k) ~ size + word + day + when, d),
  excluded = fit(y ~ a + g, gaps, na.action = na.exclude),
  subset = fit(k ~ a + g, d, subset = seq(rows, 1, -2)),
  corrected = fit(d[x], d$y, new[x], keep.forest = TRUE, corr.bias = TRUE),
  inside = inside(d, stop("This is never evaluated.")),
  called = do.call(randomForest, list(d[x], d$y, ntree = trees)),
  combined = randomForest::combine(fit(k ~ a + h, d), fit(k ~ a + h, d, maxnodes = 3)),
  grown = grow(fit(y ~ a + g, d, importance = TRUE), 2),
  combined_unsupervised = randomForest::combine(fit(d[1:2]), fit(d[1:2]))
)
tuned <- function(...) {
  train(d[c("a", "g")], d$k, "rf", ntree = trees, tuneGrid = data.frame(mtry = 1),
        trControl = trainControl("none"), ...)
}
caret_fit <- tuned()
forests$final_model <- caret_fit$finalModel

facts <- function(name) {
  rf <- forests[[name]]
  found <- unclass(rf)[c("predicted", "mse", "rsq", "err.rate", "confusion", "votes", "oob.times",
                         "y", "inbag", "importance", "importanceSD", "localImportance", "proximity")]
  found <- c(found, test = rf$test, list(scaled = randomForest::importance(rf)))
  if (!is.null(rf$forest)) found$tree <- getTree(rf, rf$ntree)
  if (!is.null(rf$forest) && rf$type != "unsupervised") {
    table <- if (name == "matrix") unname(as.matrix(new[c("a", "b")])) else new
    found$new <- predict(rf, table, type = if (rf$type == "regression") "response" else "prob")
    set.seed(1)
    found$drawn <- predict(rf, table)
    found$out_of_bag <- predict(rf)
  }
  printed <- capture.output(print(rf))
  c(lapply(Filter(length, found), as.numeric),
    list(printed = printed[-seq_len(grep("Type of random", printed) - 1)]))
}
plain <- function(table) transform(table, day = as.numeric(day), when = as.numeric(when))
expected <- sapply(names(forests), facts, simplify = FALSE)
saveRDS(c(expected, list(new = plain(new), d = plain(d))), "expected.rds", compress = "xz")
for (name in names(forests)) saveRDS(forests[[name]], paste0(name, ".rds"))

rf <- forests$subset
for (method in c("bzip2", "xz", "zstd")) saveRDS(rf, paste0("as_", method, ".rds"), compress = method)
saveRDS(rf, "as_plain.rds", compress = FALSE)
saveRDS(rf, "as_version_2.rds", version = 2)
saveRDS(forests$inside, "inside_as_text.rds", ascii = TRUE, compress = "gzip")
writeBin(memCompress(serialize(rf, NULL, xdr = FALSE), "xz"), "as_native.rds")

# A whole caret model holds caret's own code, so the quick tests' file has only a part of one.
part <- function(model) structure(model[c("finalModel", "preProcess")], class = class(model))
saveRDS(if (for_fixtures) part(caret_fit) else caret_fit, "caret.rds")
saveRDS(part(tuned(preProcess = "scale")), "caret_scaled.rds")
saveRDS(fit(y ~ a + cut(a, 3), d), "learned_term.rds")
saveRDS(list(rf, rf), "list.rds")
saveRDS(lm(y ~ a, d[1:3, ]), "lm.rds")
unlabelled <- forests$unlabelled
save(rf, unlabelled, few, inside, file = "workspace.RData")
save(few, file = "no_forest.RData")

latin <- d
levels(latin$g) <- iconv(levels(latin$g), "UTF-8", "latin1")
saveRDS(fit(y ~ g, latin), "latin1.rds")
wide <- as.data.frame(matrix(0:1, 6, 1500))
saveRDS(suppressWarnings(randomForest(V1 ~ ., wide, ntree = 1)), "wide.rds", compress = "xz")
