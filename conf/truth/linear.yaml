# r = sum_j x_j / sqrt(p)
linear: {}
