# kreg-sim run curse
question: How does error grow with dimension, and does an additive model escape?
truth: additive
n: 400
p: [1, 2, 3, 5, 7, 10]
replicates: 32
grids:
  - {estimator: nw, bandwidth: "geomspace(0.015,0.6,24)"}
  - {estimator: knn}
  - {estimator: additive, bandwidth: "geomspace(0.025,0.11,7)"}
  - {estimator: linear}
