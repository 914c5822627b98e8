# uniform columns joined by a Gaussian copula with one correlation
correlated:
  correlation: 0.9
