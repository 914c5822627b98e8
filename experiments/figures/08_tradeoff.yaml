# kreg-sim figures tradeoff
question: The bias-variance trade-off, with the course's bound
truth: sine
at: interior
n: 100
sigma: 0.5
kernel: epanechnikov
bandwidth: geomspace(0.015,0.4,50)
replicates: 2000
