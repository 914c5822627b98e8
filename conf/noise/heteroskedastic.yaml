# normal with variance sigma^2 (1 + slope (x_1 - 1/2))
heteroskedastic:
  slope: 1.6
