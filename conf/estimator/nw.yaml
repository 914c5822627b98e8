# Nadaraya-Watson, the local mean
nw: {}
