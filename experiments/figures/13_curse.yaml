# kreg-sim figures curse
question: In high dimensions no neighbourhood is local (after ESL 2.6 to 2.8)
truth: [bump, cubic]  # exp(-8 |x|²) and (x_1 + 1)³ / 2, with [-1, 1] scaled to [0, 1]
sigma: 0
n: 1000
p: range(1,11)
estimator: knn
k: 1
at: 0.5
replicates: 2000
figure:
  dimensions: [1, 2, 3, 10]
