# kreg-sim figures neighbours
question: Nearest neighbours give a jagged fit, and a kernel a smooth one (after ESL 6.1)
truth.sine.frequency: 0.6366197723675814  # sin(4x)
n: 100
sigma: 0.3333333333333333
estimator: [knn, nw]
k: 30
kernel: epanechnikov
bandwidth: 0.2
at: 0.5
