"""tests/recorded/formals.json has exactly R's exports and S3 methods, with their arguments."""

import json

from parity.r import run_r
from tests.packages.randomforest.test_signatures import R_FORMALS

FORMALS = """
space <- asNamespace("randomForest")
names <- c(getNamespaceExports(space), getNamespaceInfo(space, "S3methods")[, 3])
written <- function(name) {
  given <- as.list(formals(get(name, space)))
  defaults <- vapply(given, function(d) gsub(" +", " ", paste(deparse(d), collapse = " ")), "")
  I(paste0(names(given), ifelse(nzchar(defaults), " = ", ""), defaults))
}
cat(jsonlite::toJSON(sapply(names, written, simplify = FALSE)))
"""


def test_the_record_has_Rs_own_formals():
    assert json.loads(run_r(FORMALS)) == R_FORMALS
