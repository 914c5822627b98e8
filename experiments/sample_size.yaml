# kreg-sim run sample_size
question: How many observations does each method need as the dimension grows?
truth: additive
n: [200, 400, 800, 1600]
p: [1, 3, 5, 10]
replicates: 20
target_mse: 0.02
grids:
  - {estimator: nw, bandwidth: "geomspace(0.01,0.6,24)"}
  - {estimator: knn}
  - {estimator: additive, bandwidth: "geomspace(0.024,0.12,6)"}
