# kreg-sim run bandwidth_selection
question: What does it cost to choose the bandwidth from the data?
truth: [sine, bump]
sigma: 0.3
n: 200
estimator: local_linear
bandwidth: [cv, gcv, aicc, plugin, "geomspace(0.015,0.2,24)"]
