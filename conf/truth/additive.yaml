# r = sum_j sin(2 pi x_j), scaled to variance 1 under the design
additive: {}
