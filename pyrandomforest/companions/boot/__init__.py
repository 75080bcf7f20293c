"""R's boot: the ordinary bootstrap and its intervals."""
