# independent Beta(a, b) columns
beta:
  a: 2
  b: 2
