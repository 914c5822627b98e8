# r = 4 x_1^3
cubic: {}
