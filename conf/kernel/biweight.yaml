# 15/16 (1 - u^2)^2 on |u| <= 1
biweight: {}
