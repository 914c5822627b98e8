# kreg-sim run optimal_bandwidth
question: How fast do the best bandwidth and the best error shrink with n, at a kink and on a smooth function?
truth: [cone, bowl]
kernel: epanechnikov
at: 0.5
n: [500, 1000, 2000, 4000, 8000]
replicates: 400
# sigma rises with p to keep the best window populated.
grids:
  - {p: 1, sigma: 0.5, bandwidth: "geomspace(0.02,0.5,14)"}
  - {p: 2, sigma: 0.5, bandwidth: "geomspace(0.07,0.5,14)"}
  - {p: 3, sigma: 0.6, bandwidth: "geomspace(0.13,0.5,14)"}
  - {p: 5, sigma: 0.8, bandwidth: "geomspace(0.22,0.6,14)"}
# With bias² of order h^e: -1 / (e + p) and -e / (e + p). The cone has e = 2 and the bowl e = 4.
checks:
  - {quantity: best_bandwidth, against: n, expected: -0.3333, tolerance: 0.015, where: {truth: cone, p: 1}}
  - {quantity: best_bandwidth, against: n, expected: -0.25, tolerance: 0.015, where: {truth: cone, p: 2}}
  - {quantity: best_bandwidth, against: n, expected: -0.2, tolerance: 0.015, where: {truth: cone, p: 3}}
  - {quantity: best_bandwidth, against: n, expected: -0.1429, tolerance: 0.015, where: {truth: cone, p: 5}}
  - {quantity: best_bandwidth, against: n, expected: -0.2, tolerance: 0.015, where: {truth: bowl, p: 1}}
  - {quantity: best_bandwidth, against: n, expected: -0.1667, tolerance: 0.015, where: {truth: bowl, p: 2}}
  - {quantity: best_bandwidth, against: n, expected: -0.1429, tolerance: 0.015, where: {truth: bowl, p: 3}}
  - {quantity: best_bandwidth, against: n, expected: -0.1111, tolerance: 0.015, where: {truth: bowl, p: 5}}
  - {quantity: best_mse, against: n, expected: -0.6667, tolerance: 0.03, where: {truth: cone, p: 1}}
  - {quantity: best_mse, against: n, expected: -0.5, tolerance: 0.03, where: {truth: cone, p: 2}}
  - {quantity: best_mse, against: n, expected: -0.4, tolerance: 0.03, where: {truth: cone, p: 3}}
  - {quantity: best_mse, against: n, expected: -0.2857, tolerance: 0.03, where: {truth: cone, p: 5}}
  - {quantity: best_mse, against: n, expected: -0.8, tolerance: 0.03, where: {truth: bowl, p: 1}}
  - {quantity: best_mse, against: n, expected: -0.6667, tolerance: 0.03, where: {truth: bowl, p: 2}}
  - {quantity: best_mse, against: n, expected: -0.5714, tolerance: 0.03, where: {truth: bowl, p: 3}}
  - {quantity: best_mse, against: n, expected: -0.4444, tolerance: 0.03, where: {truth: bowl, p: 5}}
