# r = sum_j log(1 + 3 x_j) / sqrt(p)
logarithm: {}
