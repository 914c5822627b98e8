# r = sum_j exp(x_j) / sqrt(p)
exponential: {}
