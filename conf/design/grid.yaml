# fixed: the midpoints of n = m^p equal cubes in [low, high]^p
grid:
  low: 0
  high: 1
