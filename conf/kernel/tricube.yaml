# 70/81 (1 - |u|^3)^3 on |u| <= 1
tricube: {}
