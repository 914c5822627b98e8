# r = sum_j sum_{m<12} 2^-m cos(2 pi 2^m x_j) / sqrt(p)
weierstrass: {}
