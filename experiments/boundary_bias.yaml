# kreg-sim run boundary_bias
question: What does the boundary cost Nadaraya-Watson, and does local linear regression repair it?
truth: exponential
sigma: 0.1
estimator: [nw, local_linear]
kernel: epanechnikov
at: [0, average]
n: 4000
bandwidth: geomspace(0.02,0.2,12)
checks:
  - {quantity: bias2, against: bandwidth, expected: 2, tolerance: 0.1, where: {estimator: nw, at: 0}}
  - {quantity: bias2, against: bandwidth, expected: 3, tolerance: 0.15, where: {estimator: nw, at: average}}
  - {quantity: bias2, against: bandwidth, expected: 4, tolerance: 0.15, where: {estimator: local_linear}}
