# local polynomial of degree 1
local_linear:
  ridge: 0
