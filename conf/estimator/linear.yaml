# least squares with an intercept
linear: {}
