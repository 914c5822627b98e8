"""Bias and variance at a finite n, by quadrature, at a cost that does not depend on n. docs/exact.md derives them."""
