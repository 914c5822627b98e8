"""Kernel-weighted sums over the data, for many data sets, queries, bandwidths and columns at once.

`request.py` defines the sums. Each engine here computes them one way, and `smoothing/routes.py` picks among those.
"""
