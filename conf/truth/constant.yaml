# r = value
constant:
  value: 0
