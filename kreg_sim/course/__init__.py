"""The figures of a kernel regression lecture, each computed from a config in experiments/figures."""
