"""The table of split rules. To add one, write its module as `split_rule` describes, and list it."""

from pyrandomforest.engine.growers.parallel.gini import Gini
from pyrandomforest.engine.growers.parallel.logrank import LogRank
from pyrandomforest.engine.growers.parallel.split_rule import SplitRule
from pyrandomforest.engine.growers.parallel.variance import Variance

RULES: tuple[type[SplitRule], ...] = LogRank, Gini, Variance
"""A fit takes the first that suits it."""
