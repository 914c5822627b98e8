# fixed: the midpoints of n = m^p equal cubes
grid: {}
