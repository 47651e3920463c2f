"""The joint risk of several binary outcomes, by the six methods that Martin et al. compare. See `estimator`."""
