"""The votes of a classification tree. R draws each row's winner anew after it, to break ties."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32

from pyrandomforest._util.arrays import Bools, Floats, Ints
from pyrandomforest._util.references import by_reference, piece
from pyrandomforest._util.sparse import has_missing
from pyrandomforest.engine.growers.r_stream.tie_breaks import TieRule, class_rule, draw_row_winners
from pyrandomforest.engine.growers.r_stream.tree_builder import TreeBuilder
from pyrandomforest.rbase.generator import State
from pyrandomforest.rbase.random import Stream
from pyrandomforest.trees.format import Trees, empty_trees
from pyrandomforest.trees.routing import BLOCK, fill_leaves
from pyrandomforest.trees.totals import tally_errors


class VotedRows(NamedTuple):
    """The training rows or the test rows. The first six fields are those of their `VoteTotals`."""

    y: Floats
    cutoff: Floats
    votes: Ints
    times: Ints
    winners: Ints
    losses: Floats
    """What `tally_errors` finds after each tree of the forest, `(n_trees, 2, 1 + n_classes)`."""
    routes_all: bool
    """Whether the rows in the bag need their leaves too."""
    xtest: Floats
    """The test rows' predictors. Empty for the training rows."""


class VoteWorkspace(NamedTuple):
    """All that `vote` keeps from one batch to the next."""

    voters: VotedRows
    rule: TieRule
    tree: tuple
    """The fields of a `Trees` that views the builder's tree."""
    x: Floats
    n_levels: Ints
    left_out: Ints
    """1 for each test row that reaches no leaf, which is then as if in every bag."""
    wanted: Bools
    """This and the rest are working arrays."""
    routes: Ints
    scores: Floats


def make_vote_workspace(
    voters: VotedRows, x: Floats, tree: TreeBuilder, n_levels: Ints, stream: Stream
) -> VoteWorkspace:
    """Prepare for the votes of a builder's trees, which grow on `x`."""
    shared = {name: getattr(tree, name) for name in Trees._fields if name in tree._fields}
    view, (n_rows, n_classes) = tuple(empty_trees(1)._replace(**shared)), voters.votes.shape
    arrays = np.empty((1, n_rows), np.bool_), np.empty((2, BLOCK), np.int32), np.empty(n_classes)
    rule = class_rule(stream.release, single=False)
    left_out = has_missing(voters.xtest, 0).astype(np.int32)
    x = voters.xtest if len(left_out) else x
    return by_reference(VoteWorkspace(voters, rule, view, x, n_levels, left_out, *arrays))


@piece
def vote(
    state: State, work: VoteWorkspace, bags: Ints, leaves: Ints, first: int, place: int
) -> None:
    """Route the rows down the builder's tree, add their votes and count the errors.

    `bags` and `leaves`, `(n_trees, n_rows)`, are for a batch that starts at the tree `first`.
    """
    voters, tree, own = work.voters, Trees(*work.tree), leaves[place : place + 1]
    inbag = work.left_out if len(work.left_out) else bags[place]
    for row in range(len(inbag)):
        work.wanted[0, row] = voters.routes_all | (inbag[row] == 0)
    fill_leaves(tree, work.x, work.n_levels, int64(0), work.wanted, own, work.routes)
    for row in range(len(inbag)):
        # Every row is worked out, since the processor cannot guess which ones count.
        label = uint32(tree.value[uint32(max(own[0, row], 0))])
        voters.votes[row, label] += inbag[row] == 0
        voters.times[row] += inbag[row] == 0
    draw_row_winners(state, work.rule, voters.votes, voters.cutoff, work.scores, voters.winners)
    tally_errors(voters.winners, voters.y, voters.losses[first + place])
