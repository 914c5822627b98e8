# exp(-|u| / sqrt 2) sin(|u| / sqrt 2 + pi/4) / 2, which goes negative
silverman: {}
