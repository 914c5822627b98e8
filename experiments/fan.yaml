# kreg-sim run fan
# After Fan (1992), Design-adaptive nonparametric regression.
question: Where the design is uneven, does local linear regression beat Nadaraya-Watson?
estimator: [nw, local_linear]
n: [100, 200]
sigma: 0.4
at: [interior, 0.8]
bandwidth: geomspace(0.08,1.2,18)
replicates: 1000
grids:
  - {truth: sin(2.5*x), design: mixture}
  - {truth: sin(0.75*x), design: normal}
