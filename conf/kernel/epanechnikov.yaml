# 3/4 (1 - u^2) on |u| <= 1
epanechnikov: {}
