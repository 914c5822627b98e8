# 35/32 (1 - u^2)^3 on |u| <= 1
triweight: {}
