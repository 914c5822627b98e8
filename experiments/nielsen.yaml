# kreg-sim run nielsen
# After Nielsen and Sperlich (2005), Smooth backfitting in practice.
question: When columns are correlated, does smooth backfitting beat the classical kind?
truth: sin(pi*x1) + sin(pi*x2) + sin(pi*x3)
design: normal
design.normal.correlation: [0.1, 0.9, 0.99]
design.normal.sd: 0.5
p: 3
n: 200
estimator: [additive, smooth_additive]
bandwidth: geomspace(0.07,0.45,7)
at: interior
queries: 50
replicates: 40
