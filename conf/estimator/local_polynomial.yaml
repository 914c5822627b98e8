# local polynomial of any degree
local_polynomial:
  degree: 3
  ridge: 0
