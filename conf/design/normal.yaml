# normal columns with one correlation between every pair
normal:
  mean: 0
  sd: 1
  correlation: 0
