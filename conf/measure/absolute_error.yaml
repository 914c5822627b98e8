# the mean of |fit - truth|
absolute_error: {}
