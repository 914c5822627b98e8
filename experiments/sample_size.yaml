# kreg-sim run sample_size
question: How many observations does each method need as the dimension grows?
truth: additive
n: [200, 400, 800, 1600]
p: [1, 3, 5, 10]
replicates: 20
target_mse: 0.02
grids:
  - {estimator: nw, p: [1, 3, 5, 10, 20], bandwidth: "geomspace(0.01,0.6,24)"}
  - {estimator: knn, p: [1, 3, 5, 10, 20]}
  - {estimator: local_linear, p: [1, 3, 5], bandwidth: "geomspace(0.025,0.4,12)"}
  - {estimator: additive, bandwidth: "geomspace(0.024,0.12,6)"}
