"""What is fitted: kernels, local polynomials, neighbours, additive models and bandwidth rules."""
