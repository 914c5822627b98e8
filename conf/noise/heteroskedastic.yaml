# normal with variance sigma^2 (1 + slope (t - 1/2)), t going from 0 to 1 as x_1 crosses the design
heteroskedastic:
  slope: 1.6
