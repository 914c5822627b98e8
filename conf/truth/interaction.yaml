# the additive truth mixed with a share of cos(pi x_1) cos(pi x_2); variance 1; p >= 2
interaction:
  share: 1
