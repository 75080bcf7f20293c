"""The grower that makes R's draws in R's order, and so grows R's trees bit for bit.

One rounding can change a draw, and with it every later tree. So sums here run in R's order, and
expressions keep the form that R gives them.
"""
