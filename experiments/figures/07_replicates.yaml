# kreg-sim figures replicates
question: The spread of the fits is variance; the gap from their mean to the truth is bias
exact: false  # The figure does not show them.
n: 100
sigma: 0.4
bandwidth: [0.01, 0.045, 0.2]
replicates: 2000
figure:
  fits: 30
