# kreg-sim figures variance
question: A kernel fit's variance multiplies with each dimension; an additive model's only adds up
exact: false  # The figure does not show them.
truth: additive
n: 2000
p: [1, 2, 3, 4, 5, 6]
estimator: [nw, local_linear, additive]
bandwidth: 0.1
at: interior
queries: 25
replicates: 32
