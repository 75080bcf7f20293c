"""The tree format, routing, and sums over leaves. Only arrays and kernels live here."""
