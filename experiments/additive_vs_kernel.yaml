# kreg-sim run additive_vs_kernel
question: When the truth is not additive, can the additive model still win?
truth: interaction
truth.interaction.share: [0, 0.1, 0.25, 0.5, 1]
n: 400
p: [2, 3, 5, 10]
replicates: 40
grids:
  - {estimator: nw, bandwidth: "geomspace(0.03,0.6,20)"}
  - {estimator: additive, bandwidth: [0.03, 0.04, 0.05, 0.065, 0.085, 0.11, 0.2, 0.4, 1, 4]}
