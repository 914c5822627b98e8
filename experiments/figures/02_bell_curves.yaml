# kreg-sim figures bell_curves
question: A kernel fit is a weighted mean under a moving bell curve
n: 100
sigma: 0.3
bandwidth: [0.008, 0.04, 0.25]
figure:
  centres: [0.55]
  captions: null  # by default each h is held against the best one for this sample
