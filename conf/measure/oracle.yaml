# a replicate's error over that of the sample's own best tuning
oracle: {}
