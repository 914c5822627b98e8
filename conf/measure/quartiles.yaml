# the median and quartiles of a replicate's mean squared error
quartiles: {}
