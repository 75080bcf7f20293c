"""Survival times as the growers read them."""

import numpy as np

from pyrandomforest._util.arrays import Floats
from pyrandomforest.data.survival import event_times, times_and_events
from pyrandomforest.engine.growers.base import Timeline


def timeline(y: Floats, points: Floats, follows_ranger: bool) -> Timeline:
    """Say how long each row is at risk. `points` are the times at which curves are reported.

    ranger moves every row's time up to a time point. Otherwise the times stay as they are.
    """
    times, events = times_and_events(y)
    if follows_ranger:
        last = np.minimum(np.searchsorted(points, times), len(points) - 1) + 1
        reported = np.arange(len(points))
    else:
        last = np.searchsorted(distinct := event_times(y), times, side="right")
        reported = np.searchsorted(points, distinct)
    reported = np.append(-1, np.where(reported < len(points), reported, -1))
    return Timeline((2 * last + ~events).astype(np.int32), reported.astype(np.int32))


def logrank_scores(line: Timeline) -> Floats:
    """Return each row's observed less its expected events, among all the rows."""
    last, events = line.codes >> 1, 1 - (line.codes & 1)
    at_risk = np.cumsum(np.bincount(last)[::-1])[::-1]
    return events - np.cumsum(np.bincount(last, events) / at_risk)[last]
