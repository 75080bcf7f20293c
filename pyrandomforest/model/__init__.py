"""What every fitted model offers to the general functions."""
