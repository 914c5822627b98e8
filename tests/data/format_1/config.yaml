question: How do bias and variance trade off?
truth:
  sine:
    frequency: [1]
design: [uniform]
noise: [gaussian]
estimator:
  nw: {}
  knn:
    weights: [uniform]
kernel: [gaussian]
sigma: [0.5]
n: [20, 40]
p: [1]
bandwidth: [0.05, 0.1, 0.2, cv]
k: [2, 4]
at: [average]
queries: 3
replicates: 4
seed: 0
sample_noise: false
precision: null
max_replicates: 100000
target_mse: 0.05
figures: false
checks: []
