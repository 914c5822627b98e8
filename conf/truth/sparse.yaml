# the additive truth in the first few columns alone; variance 1
sparse:
  relevant: 2
