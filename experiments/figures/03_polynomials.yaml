# kreg-sim figures polynomials
question: Linear and polynomial fits beside kernel regression
truth: bump
truth.bump.sharpness: 120
n: 80
sigma: 0.12
bandwidth: cv
figure:
  degrees: [1, 4, 16]
