# uniform on [low, high] along every axis, redrawn for each replicate
uniform:
  low: 0
  high: 1
