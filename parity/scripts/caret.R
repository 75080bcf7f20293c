# caret's formula fits, and other files that hold a forest in an awkward way. Follows preamble.R.
suppressMessages({ library(randomForest); library(caret) })

tuned <- function(formula, data, ntree = trees) {
  train(formula, data, "rf", ntree = ntree, tuneGrid = data.frame(mtry = 2),
        trControl = trainControl("none"))
}
# A whole caret model holds caret's own code, so the quick tests' files have only a part of one.
part <- function(model) {
  if (!for_fixtures) return(model)
  structure(model[intersect(c("finalModel", "terms", "contrasts", "xlevels"), names(model))],
            class = class(model))
}
keep_tuned <- function(name, formula, data = d, type = "raw") {
  model <- tuned(formula, data)
  keep(name, part(model), predict(model, new, type = type))
}
keep_tuned("caret_formula", y ~ .)
keep_tuned("caret_ordered", y ~ size + grade)
keep_tuned("caret_classes", g ~ y + flag + size + word, type = "prob")
keep_tuned("caret_terms", log(y) ~ 0 + g + log(a) + I(a > 4) + cut(a, c(0, 5, 9)) + a:word + size * flag)
own <- d
contrasts(own$g) <- contr.helmert(3)
keep_tuned("caret_own_contrasts", y ~ g + a, own)

small <- data.frame(y = c(1:4, 11:14, 21:24) + 0, a = c(3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8),
                    g = rep(c("p", "q", "r"), each = 4))
set.seed(1)
keep("caret_small", part(tuned(y ~ ., small, 3)))

rf <- randomForest(y ~ a + g, d, ntree = trees)
cut_down <- rf
cut_down$y <- cut_down$y[1:3]
keep("cut_down", cut_down, predict(rf, new))
keep("nested", list(n = 1, "caf\xe9" = d, fits = list(lm = "none", list(rf))), predict(rf, new))
keep("several", list(first = randomForest(y ~ a, d, ntree = 1), more = list(rf = rf)), predict(rf, new))
fits <- list(rf = rf, bad = randomForest(y ~ a + cut(a, 3), d, ntree = 1))
save(rf, fits, file = "lists.RData")
keep("frame", small)

renamed <- data.frame(d[c("y", "wind speed")], `2nd` = d$a)
rf <- randomForest(y ~ ., renamed, ntree = trees)
keep("renamed", rf, predict(rf, data.frame(new["wind speed"], `2nd` = new$a)))

rf <- randomForest(y ~ g, d, ntree = trees)
predicted <- predict(rf, new)
rf$forest$xlevels$g <- iconv(rf$forest$xlevels$g, "UTF-8", "latin1", mark = FALSE)
keep("unmarked", rf, predicted)
saveRDS(rf, "unmarked.rds", version = 2)

weighted <- train(y ~ a + g, d, "rf", weights = a, ntree = trees, tuneGrid = data.frame(mtry = 2),
                  trControl = trainControl("none"))
keep("caret_weighted", part(weighted), predict(weighted, new))
