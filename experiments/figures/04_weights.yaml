# kreg-sim figures weights
question: Three linear smoothers, and the weight each gives to each observation
n: 60
estimator: [linear, knn, nw]
k: 12
bandwidth: 0.06
at: 0.3
