# pi/4 cos(pi u / 2) on |u| <= 1
cosine: {}
