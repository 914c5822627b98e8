# backfitting with a local polynomial for each column
additive:
  degree: 1
