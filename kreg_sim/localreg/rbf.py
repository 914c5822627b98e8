"""The kernels, under localreg's names."""

from kreg_sim.smoothing.kernels import KERNELS

rectangular = box = KERNELS["box"]
triangular = KERNELS["triangular"]
epanechnikov = KERNELS["epanechnikov"]
biweight = KERNELS["biweight"]
triweight = KERNELS["triweight"]
tricube = KERNELS["tricube"]
gaussian = KERNELS["gaussian"]
cosine = KERNELS["cosine"]
logistic = KERNELS["logistic"]
sigmoid = KERNELS["sigmoid"]
silverman = KERNELS["silverman"]
