# kreg-sim figures tradeoff
question: The bias-variance trade-off, with the course's bound
exact: false  # The figure does not show them.
truth: sine
n: 100
sigma: 0.5
bandwidth: geomspace(0.006,0.4,50)
replicates: 2000
