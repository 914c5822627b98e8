# r = sum_j sqrt(x_j (1 - x_j)) sin(2.1 pi / (x_j + 0.05)) / sqrt(p)
doppler: {}
