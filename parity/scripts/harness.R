# Runs the cases in the file "jobs". Doubles go to "numbers", and all else to "layout".
suppressMessages(library(randomForest))
pdf(NULL)

value_of <- function(sent) {
  items <- function() vapply(sent$values, function(v) if (is.null(v)) NA_character_ else v, "")
  switch(sent$kind,
    frame = list2DF(setNames(lapply(sent$values, value_of), unlist(sent$names))),
    matrix = matrix(value_of(sent$values), sent$rows),
    double = as.double(strsplit(sent$values, " ", fixed = TRUE)[[1]]),
    factor = ,
    ordered = factor(unlist(sent$values), seq_along(sent$levels), unlist(sent$levels),
                     ordered = sent$kind == "ordered"),
    as.vector(items(), sent$kind))
}

run <- function(job) {
  scope <- list2env(lapply(job$inputs, value_of), parent = globalenv())
  set.seed(job$seed, sample.kind = job$sample_kind)
  capture.output(results <- eval(parse(text = job$code), scope))
  Filter(Negate(is.null), c(results, list(next_runif = runif(1))))
}

write_result <- function(result) {
  if (is.data.frame(result)) result <- as.matrix(result)
  if (is.factor(result) || is.character(result)) return(I(as.character(result)))
  writeBin(as.double(result), numbers)
  length(result)
}

numbers <- file("numbers", "wb")
layouts <- vapply(readLines("jobs"), function(line) {
  results <- tryCatch(suppressMessages(suppressWarnings(run(jsonlite::parse_json(line)))),
                      error = conditionMessage)
  if (is.list(results)) results <- lapply(results, write_result)
  jsonlite::toJSON(results, auto_unbox = TRUE, na = "null")
}, "")
close(numbers)
writeLines(layouts, "layout")
