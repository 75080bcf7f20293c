# The study of lesson 5, up to its folds. `file` is the path of the survey.
suppressMessages(library(tidymodels))
as_factor <- function(x) if (is.character(x)) factor(x, unique(x)) else as.factor(x)
not_asked <- function(x) ifelse(is.na(x), "Not Asked", x)
survey <- read.csv(file) |>
  select(-RespId, -weight, -Q1) |>
  filter(is.na(Q22) | Q22 != 5) |>
  mutate(
    educ = factor(educ, c("High school or less", "Some college", "College")),
    voter_category = factor(voter_category, c("rarely/never", "sporadic", "always")),
    income_cat = factor(income_cat, c("Less than $40k", "$40-75k ", "$75-125k", "$125k or more")),
    Q22 = ifelse(is.na(Q22), "Not Asked", ifelse(Q22 == -1, NA, Q22)),
    across(Q28_1:Q29_10, \(x) ifelse(x == -1, 0, x)),
    across(Q28_1:Q29_8, not_asked),
    Party_ID = factor(case_when(
      Q31 == 1 ~ "Strong Republican", Q31 == 2 ~ "Republican",
      Q32 == 1 ~ "Strong Democrat", Q32 == 2 ~ "Democrat",
      Q33 == 1 ~ "Lean Republican", Q33 == 2 ~ "Lean Democrat", TRUE ~ "Other"),
      c("Strong Republican", "Republican", "Lean Republican", "Other", "Lean Democrat",
        "Democrat", "Strong Democrat")),
    across(where(is.numeric) & !ppage, \(x) ifelse(x == -1, NA, x)),
    across(!ppage, as_factor))

set.seed(427)
split <- initial_split(survey, prop = 0.7, strata = voter_category)
steps <- recipe(voter_category ~ ., training(split)) |>
  step_indicate_na(all_predictors()) |>
  step_zv(all_predictors()) |>
  step_integer(educ, income_cat, Party_ID, Q2_2:Q4_6, Q6, Q8_1:Q9_4, Q14:Q17_4, Q25:Q26) |>
  step_impute_median(all_numeric_predictors()) |>
  step_impute_mode(all_nominal_predictors()) |>
  step_dummy(all_nominal_predictors(), one_hot = TRUE)
forest <- function(...) rand_forest("classification", ...) |>
  set_engine("ranger", importance = "impurity")
score <- function(fit) accuracy(augment(fit, testing(split)), voter_category, .pred_class)$.estimate
