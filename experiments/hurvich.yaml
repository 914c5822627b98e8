# kreg-sim run hurvich
# After Hurvich, Simonoff and Tsai (1998), on choosing a smoothing parameter by a corrected AIC.
question: How close does each rule come to the sample's own best bandwidth?
truth:
  - sin(15*pi*x)
  - sin(5*pi*x)
  - 1 - 48*x + 218*x^2 - 315*x^3 + 145*x^4
  - 10*exp(-10*x)
design: grid
n: 100
snr: 3
at: observed
estimator: local_linear
bandwidth: [gcv, aicc, plugin]
measure: [oracle, quartiles]
