# kreg-sim run kernel_choice
question: Does the kernel matter, at a common bandwidth and once each has its own best?
kernel: [epanechnikov, tricube, triweight, triangular, gaussian, box]
at: interior
n: 2000
bandwidth: geomspace(0.012,0.24,32)
checks:
  - {quantity: bias2, against: bandwidth, expected: 4, tolerance: 0.2}
  - {quantity: variance_noise, against: bandwidth, expected: -1, tolerance: 0.1}
