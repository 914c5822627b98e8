# kreg-sim figures rates
question: Dimension steepens the variance and slows the best rates
exact: false  # The figure does not show them.
truth: cone
at: 0.5
kernel: epanechnikov
sigma: 0.8
n: [500, 1000, 2000, 4000, 8000]
p: [1, 2, 3, 5]
bandwidth: geomspace(0.04,0.6,24)
