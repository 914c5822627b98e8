"""scikit-learn regressors for your own data, on the smoothers that the studies use."""

from kreg_sim.estimators.additive import AdditiveRegression
from kreg_sim.estimators.kernel import KernelRegression

__all__ = ["AdditiveRegression", "KernelRegression"]
