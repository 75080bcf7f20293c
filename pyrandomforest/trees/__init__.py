"""The tree format, routing, and tallies over leaves. Only arrays and kernels live here."""
