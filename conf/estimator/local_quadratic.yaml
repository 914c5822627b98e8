# local polynomial of degree 2
local_quadratic:
  ridge: 0
