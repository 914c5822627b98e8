# kreg-sim figures weighted_neighbours
question: As k grows to n, weighted nearest neighbours become kernel regression
n: 80
sigma: 0.3
bandwidth: 0.07
at: 0.55
figure:
  k: [3, 8, 20]  # and then n
