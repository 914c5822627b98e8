# Donoho and Johnstone's eleven spikes, summed over the columns / sqrt(p)
bumps: {}
