# r = sum_j sin(2 pi frequency x_j) / sqrt(p)
sine:
  frequency: 1
