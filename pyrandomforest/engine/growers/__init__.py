"""The growers: on R's stream, on ranger's, and in parallel. Each chooses bags and splits."""
