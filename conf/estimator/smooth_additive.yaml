# the additive model by smooth backfitting, with local means or lines
smooth_additive:
  degree: 1
