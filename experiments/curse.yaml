# kreg-sim run curse
question: How does error grow with dimension, and does an additive model escape?
truth: additive
n: 400
p: [1, 2, 3, 5, 10, 20]
replicates: 32
# The additive model fits local lines, so local linear is its fair rival. They share h = 0.1, to compare variances.
grids:
  - {estimator: nw, bandwidth: [0.1, "geomspace(0.015,0.6,24)"]}
  - {estimator: local_linear, bandwidth: [0.1, "geomspace(0.03,0.4,10)", 0.6, 1, 3, 100]}
  - {estimator: knn}
  - {estimator: additive, p: [1, 2, 3, 5], bandwidth: [0.03, 0.04, 0.052, 0.065, 0.08, 0.1, 0.13]}
  - {estimator: additive, p: [10, 20], bandwidth: [0.052, 0.065, 0.08, 0.1, 0.13]}
  - {estimator: linear}
