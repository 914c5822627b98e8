# kreg-sim run bias_rates
question: When does bias² really go as h², and when as h³ or h⁴?
kernel: epanechnikov
n: 2000
bandwidth: geomspace(0.025,0.2,12)
replicates: 400
grids:
  - {truth: cone, at: 0.5}  # a kink
  - {truth: sine, at: average}  # smooth, up to the boundary
  - {truth: sine, at: 0.25}  # smooth, in the interior
checks:
  - {quantity: bias2, against: bandwidth, expected: 2, tolerance: 0.05, where: {truth: cone}}
  - {quantity: bias2, against: bandwidth, expected: 3, tolerance: 0.15, where: {at: average}}
  - {quantity: bias2, against: bandwidth, expected: 4, tolerance: 0.15, where: {at: 0.25}}
