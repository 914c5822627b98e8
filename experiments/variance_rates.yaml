# kreg-sim run variance_rates
question: Does the variance go as 1 / (n hᵖ)?
truth: bowl
kernel: epanechnikov
at: 0.5
replicates: 400
bandwidth: [0.25, 0.28, 0.32, 0.36, 0.4, 0.45, 0.5]
# Each p needs its own n, for enough points in the smallest window. Past p = 5 that is too many to simulate.
grids:
  - {p: 1, n: [1000, 4000]}
  - {p: 2, n: [2000, 8000]}
  - {p: 3, n: [4000, 16000]}
  - {p: 5, n: [16000, 64000]}
  - {p: [1, 2, 3, 5, 10, 20], n: [1e16, 1e18], replicates: 0}
checks:
  - {quantity: variance_noise, against: bandwidth, expected: -1, tolerance: 0.1, where: {p: 1}}
  - {quantity: variance_noise, against: bandwidth, expected: -2, tolerance: 0.1, where: {p: 2}}
  - {quantity: variance_noise, against: bandwidth, expected: -3, tolerance: 0.1, where: {p: 3}}
  - {quantity: variance_noise, against: bandwidth, expected: -5, tolerance: 0.1, where: {p: 5}}
  - {quantity: variance_noise, against: bandwidth, expected: -10, tolerance: 0.1, where: {p: 10}}
  - {quantity: variance_noise, against: bandwidth, expected: -20, tolerance: 0.1, where: {p: 20}}
  - {quantity: variance_noise, against: n, expected: -1, tolerance: 0.05}
