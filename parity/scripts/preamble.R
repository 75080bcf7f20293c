# What caret.R and tidymodels.R share. The caller sets `rows`, `trees` and `for_fixtures`.
set.seed(1)
make <- function(n) {
  spread <- function(labels) sample(rep_len(labels, n))
  d <- data.frame(
    a = runif(n, 1, 9), g = factor(spread(c("z", "b", "größe")), c("z", "b", "größe")),
    flag = runif(n) > 0.5, size = ordered(spread(c("S", "M", "L")), c("S", "M", "L")),
    grade = ordered(spread(1:6)), word = spread(c("x", "y", "z")), `wind speed` = runif(n),
    `my f` = factor(spread(c("a b", "c"))), day = as.Date("2020-01-01") + sample(50, n, TRUE),
    check.names = FALSE
  )
  d$y <- d$a + 3 * (d$g == "b") + d$flag + 2 * as.numeric(d$size) + as.numeric(d$grade) + rnorm(n)
  d
}
d <- make(rows)
new <- make(rows)

# Saves a model as NAME.rds, and the new rows with R's predictions as NAME_expected.rds.
keep <- function(name, model, predicted = NULL) {
  saveRDS(model, paste0(name, ".rds"), compress = "xz")
  if (is.null(predicted)) return(invisible())
  plain <- replace(new, "day", list(as.numeric(new$day)))
  saveRDS(list(new = plain, predicted = as.numeric(unlist(predicted))),
          paste0(name, "_expected.rds"), compress = "xz")
}
