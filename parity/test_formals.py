"""docs/exports.md lists exactly R's exports and S3 methods, with their arguments and defaults."""

import json

from parity.r import run_r
from tests.exports import entries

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


def test_the_table_has_Rs_own_formals():
    listed = {entry.r: [r for r, _ in entry.arguments if r] for entry in entries()}
    assert listed == json.loads(run_r(FORMALS))
