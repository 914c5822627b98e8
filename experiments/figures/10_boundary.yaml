# kreg-sim figures boundary
question: At the boundary the weights are lopsided, and a local line repairs the bias (after ESL 6.3)
truth.sine.frequency: 0.6366197723675814  # sin(4x)
n: 100
sigma: 0.3333333333333333
estimator: [nw, local_linear]
kernel: epanechnikov
bandwidth: 0.2
replicates: 4000
figure:
  query: 0.03
