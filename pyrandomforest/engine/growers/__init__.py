"""The two ways to choose bags, splits, shuffles and tie-breaks."""
