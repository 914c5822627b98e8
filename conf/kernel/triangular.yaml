# 1 - |u| on |u| <= 1
triangular: {}
