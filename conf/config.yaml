# Every key, with its default and what it means. `kreg-sim list` prints this.
defaults:
  - truth: sine
  - design: uniform
  - noise: gaussian
  - estimator: nw
  - kernel: gaussian
  - measure: null
  - _self_

sigma: 0.5  # the noise's standard deviation
snr: null  # in place of sigma: the truth's standard deviation over the noise's
n: 500  # sample size
p: null  # dimension; null is 1, or the columns of a table or a formula
bandwidth: null  # numbers, or the rules cv, gcv, aicc, plugin and 10-fold; null is a grid that holds the best
k: null  # neighbours for knn: whole numbers or cv; null is 1, 2, 3, 4, 6, 9, ... and n, or cv if bandwidth is
df: null  # degrees of freedom for spline: numbers from 2, or gcv; null is a grid
degree: null  # for polynomial: whole numbers or cv; null is a grid
at: average  # where error is measured: average, interior, observed, or a point; one number stands for it on every axis
interval: null  # plain or robust: measure the coverage and length of intervals
level: 0.95  # of those intervals
queries: 200  # how many fresh points each set of replicates draws for an average
replicates: 200  # for each cell; 0 computes exact values, for nw and knn, and simulates nothing
seed: 0  # the one seed
sample_noise: false  # true draws the noise even where it can be integrated out
exact: true  # false leaves out the exact values that stand beside a simulation
route: fast  # textbook fits with the plain formulas of kreg_sim/smoothing/textbook.py, to step through
precision: null  # add replicates until the relative standard error of mse is this small
max_replicates: 100000  # the most that precision may ask for
target_mse: 0.05  # the error that required_n.csv asks each method to reach
jobs: null  # worker processes; null is all cores when the work is worth it
cluster: null  # the address of a Dask scheduler
figures: true  # false draws nothing
question: How do bias and variance trade off?  # heads the report
checks: []  # slopes to expect, as {quantity: bias2, against: bandwidth, expected: 2, tolerance: 0.05}
grids: []  # several grids in one study; each entry overrides the swept keys
