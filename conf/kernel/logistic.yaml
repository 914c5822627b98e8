# 1 / (e^u + 2 + e^-u)
logistic: {}
