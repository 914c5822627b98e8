# kreg-sim figures additive
question: An additive model escapes the curse, as far as the truth is additive
exact: false  # The figure does not show them.
truth: interaction
truth.interaction.share: [0, 0.25]
n: 400
p: [2, 3, 5, 7, 10]
replicates: 20
grids:
  - {estimator: nw, bandwidth: "geomspace(0.03,0.6,20)"}
  - {estimator: additive, bandwidth: "geomspace(0.03,0.11,6)"}
