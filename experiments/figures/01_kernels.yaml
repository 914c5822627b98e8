# kreg-sim figures kernels
question: Three kernels
kernel: [box, gaussian, epanechnikov]
bandwidth: 1
