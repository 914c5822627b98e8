# Donoho and Johnstone's eleven steps, summed over the columns / sqrt(p)
blocks: {}
