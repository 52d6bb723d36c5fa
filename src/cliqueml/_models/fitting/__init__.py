"""Train fresh copies of an estimator: what may be copied, and what its `fit` is given."""
