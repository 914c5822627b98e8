# independent columns, each from two normals: at -centre with this weight, and at centre
mixture:
  centre: 1
  sd: 0.6
  weight: 0.5
