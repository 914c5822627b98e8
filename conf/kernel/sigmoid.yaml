# (2 / pi) / (e^u + e^-u)
sigmoid: {}
