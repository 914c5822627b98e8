# kreg-sim figures equivalent_kernels
question: At equivalent bandwidths, the kernel matters little
n: 150
sigma: 0.3
kernel: [gaussian, epanechnikov]
bandwidth: 0.04  # of the first kernel
