# r = sum_j (4 sin(4 pi x_j) - sign(x_j - 0.3) - sign(0.72 - x_j)) / sqrt(p)
heavisine: {}
