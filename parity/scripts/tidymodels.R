# Forests inside parsnip fits and workflows. Follows preamble.R.
suppressMessages({ library(parsnip); library(workflows) })
spec <- function(mode = "regression") set_engine(rand_forest(mode, trees = !!trees), "randomForest")

# Whole fits hold their packages' own code, which the quick tests' files leave out.
part <- function(x) {
  if (!for_fixtures || !is.list(x) || inherits(x, c("randomForest", "data.frame"))) return(x)
  kept <- attributes(x)
  x <- lapply(unclass(x), function(each) if (!is.function(each) && !inherits(each, "model_spec")) part(each))
  `attributes<-`(x, kept)
}
keep_fit <- function(name, model, ...) keep(name, part(model), predict(model, new, ...))

x <- c("a", "g", "flag", "size", "wind speed")
keep_fit("parsnip_formula", fit(spec(), y ~ a + g + flag + size + `wind speed` + log(a), d))
keep_fit("parsnip_xy", fit_xy(spec("classification"), d[x[-2]], d$g), type = "prob")
keep_fit("workflow_formula", fit(workflow(y ~ . + log(a), spec()), d))
keep_fit("workflow_variables", fit(add_variables(workflow(spec = spec()), y, all_of(x)), d))
dummies <- hardhat::default_formula_blueprint(indicators = "traditional")
keep_fit("workflow_dummies",
         fit(add_formula(workflow(spec = spec()), y ~ a + g + word + size, blueprint = dummies), d))
recipe <- recipes::recipe(y ~ a + g, d)
keep_fit("workflow_recipe", fit(workflow(recipe, spec()), d))
keep("workflow_steps", part(fit(workflow(recipes::step_log(recipe, a), spec()), d)))
