"""The table of split rules. To add one, write its module as `split_rule` describes, and list it."""

from pyrandomforest.engine.growers.parallel.gini import Gini
from pyrandomforest.engine.growers.parallel.variance import Variance

AnyRule = Gini | Variance
"""A fit takes the first that suits it.

`grow_trees` names this type, so that an edit to any rule renews its compiled code.
"""
