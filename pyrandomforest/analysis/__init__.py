"""What one works out from a fitted forest, or by fitting several."""

import sys

from pyrandomforest.analysis import feature_selection

# Pickles of rfcv's result from release 0.1.0 name this module.
sys.modules[f"{__name__}.elimination"] = feature_selection
