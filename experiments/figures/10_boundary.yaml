# kreg-sim figures boundary
question: Lopsided weights bias the boundary; a local line repairs it (after ESL 6.3)
exact: false  # The figure does not show them.
truth.sine.frequency: 0.6366197723675814  # sin(4x)
n: 100
sigma: 0.3333333333333333
estimator: [nw, local_linear]
kernel: epanechnikov
bandwidth: 0.2
replicates: 4000
figure:
  query: 0.05
