# kreg-sim figures surface
question: A surface in two dimensions, by kernel regression and by an additive model
truth: additive
p: 2
n: 300
grids:
  - {estimator: nw, bandwidth: cv}
  - {estimator: additive, bandwidth: gcv}
