# exp(-u^2 / 2) / sqrt(2 pi); h is its standard deviation
gaussian: {}
