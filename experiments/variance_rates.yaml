# kreg-sim run variance_rates
question: Does the variance go as 1 / (n hᵖ)?
truth: bowl
kernel: epanechnikov
at: 0.5
replicates: 400
# Each p needs its own range: enough points in the smallest window, and the largest inside the cube.
grids:
  - {p: 1, n: [1000, 4000], bandwidth: "geomspace(0.02,0.2,8)"}
  - {p: 2, n: [2000, 8000], bandwidth: "geomspace(0.08,0.3,8)"}
  - {p: 3, n: [4000, 16000], bandwidth: "geomspace(0.15,0.4,8)"}
  - {p: 5, n: [8000, 32000], bandwidth: "geomspace(0.28,0.5,8)"}
checks:
  - {quantity: variance_noise, against: bandwidth, expected: -1, tolerance: 0.1, where: {p: 1}}
  - {quantity: variance_noise, against: bandwidth, expected: -2, tolerance: 0.1, where: {p: 2}}
  - {quantity: variance_noise, against: bandwidth, expected: -3, tolerance: 0.1, where: {p: 3}}
  - {quantity: variance_noise, against: bandwidth, expected: -5, tolerance: 0.1, where: {p: 5}}
  - {quantity: variance_noise, against: n, expected: -1, tolerance: 0.05}
