"""The two growers, on R's stream and in parallel. Each chooses bags, splits and tie-breaks."""
