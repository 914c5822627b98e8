# the k nearest neighbours; weights is uniform or the name of a kernel
knn:
  weights: uniform
