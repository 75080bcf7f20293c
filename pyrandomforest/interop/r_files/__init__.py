"""Reading forests from R's files and writing them for R, with no R installed."""
