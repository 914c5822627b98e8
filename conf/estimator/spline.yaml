# cubic smoothing spline, tuned by df; p = 1
spline: {}
