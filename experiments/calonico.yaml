# kreg-sim run calonico
# After Calonico, Cattaneo and Farrell (2018), on bias and the coverage of intervals.
question: Does an interval cover the truth at the bandwidth that is best for the fit?
truth: sin(1.5*pi*x) / (1 + 18*x^2*(sign(x) + 1))
design.uniform.low: -1
design.uniform.high: 1
n: 500
sigma: 1
estimator: local_linear
kernel: epanechnikov
bandwidth: geomspace(0.08,0.7,14)
at: [-0.6666666667, -0.3333333333, 0, 0.3333333333, 0.6666666667]
interval: [plain, robust]
replicates: 2000
