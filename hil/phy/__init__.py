"""Pure functions: array geometry, codebooks, pilots, the estimator, rates and scores."""
