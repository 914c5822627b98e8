# r = 1 where x_1 > 1/2, else 0
step: {}
