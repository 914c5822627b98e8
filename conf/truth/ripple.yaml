# r = sum_j sin(3 x_j) cos(60 x_j) / sqrt(p)
ripple: {}
