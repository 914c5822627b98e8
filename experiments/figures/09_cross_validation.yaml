# kreg-sim figures cross_validation
question: Cross-validation tracks the test error, and training error does not (after Shalizi)
exact: false  # The figure does not show them.
truth: [ripple, logarithm]  # sin(x) cos(20x) and log(x + 1), with [0, 3] scaled to [0, 1]
n: 300
sigma: 0.15
bandwidth: geomspace(0.0016667,0.16667,40)
