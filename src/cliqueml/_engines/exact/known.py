"""The classes and parameters that the exact engines know, and how to find them in a model."""

from typing import Any

from cliqueml._engines.columnwise import check_step
from cliqueml._messages import OtherKind, Unsupported, show
from cliqueml._models.nesting import check_unpatched, inherits, name_of, package_of, unwrap
from cliqueml._models.reading.ensemble import check_known

SUPPORT_VECTOR_MACHINES = ("SVC", "NuSVC", "SVR", "NuSVR")
_WITH_KERNEL = (*SUPPORT_VECTOR_MACHINES, "KernelRidge")
_LINEAR = (
    "ARDRegression", "BayesianRidge", "CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis",
    "ElasticNet", "ElasticNetCV", "GammaRegressor", "HuberRegressor", "Lars", "LarsCV", "Lasso",
    "LassoCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "LinearDiscriminantAnalysis",
    "LinearRegression", "LinearSVC", "LinearSVR", "LogisticRegression", "LogisticRegressionCV",
    "MultiTaskElasticNet", "MultiTaskElasticNetCV", "MultiTaskLasso", "MultiTaskLassoCV",
    "OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV", "PassiveAggressiveClassifier",
    "PassiveAggressiveRegressor", "Perceptron", "PoissonRegressor", "QuantileRegressor", "Ridge",
    "RidgeCV", "RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "SGDRegressor",
    "TheilSenRegressor", "TweedieRegressor",
)  # fmt: skip
_CLASSES = {
    "linear": _LINEAR,
    "kernel": (*_WITH_KERNEL, "GaussianProcessRegressor"),
    "mlp": ("MLPClassifier", "MLPRegressor"),
    "neighbors": ("KNeighborsClassifier", "KNeighborsRegressor"),
}
_TITLES = {
    "linear": "linear model",
    "kernel": "RBF kernel model",
    "mlp": "multi-layer perceptron",
    "neighbors": "nearest-neighbour model",
}
_PARAMETERS = (
    "C", "Cs", "activation", "algorithm", "alpha", "alpha_1", "alpha_2", "alpha_init",
    "alpha_min_ratio", "alpha_per_target", "alphas", "average", "batch_size", "beta_1", "beta_2",
    "break_ties", "cache_size", "class_weight", "coef0", "compute_score", "copy", "copy_X",
    "copy_X_train", "covariance_estimator", "criterion", "cv", "decision_function_shape", "degree",
    "dual", "early_stopping", "eps", "epsilon", "eta0", "fit_baseline_model", "fit_intercept",
    "fit_path", "gamma", "gcv_mode", "hidden_layer_sizes", "intercept_scaling", "jitter", "kernel",
    "kernel_params", "l1_ratio", "l1_ratios", "lambda_1", "lambda_2", "lambda_init", "leaf_size",
    "learning_rate", "learning_rate_init", "link", "loss", "max_fun", "max_iter", "max_n_alphas",
    "max_subpopulation", "metric", "metric_params", "momentum", "multi_class", "n_alphas",
    "n_components", "n_iter", "n_iter_no_change", "n_jobs", "n_neighbors", "n_nonzero_coefs",
    "n_restarts_optimizer", "n_subsamples", "n_targets", "nesterovs_momentum", "noise_variance",
    "normalize", "normalize_y", "nu", "optimizer", "p", "penalty", "penalty_factor", "positive",
    "power", "power_t", "precompute", "priors", "probability", "quantile", "random_state", "refit",
    "scoring", "selection", "shrinkage", "shrinking", "shuffle", "solver", "solver_options",
    "store_covariance", "store_cv_results", "store_cv_values", "threshold_lambda", "ties", "tol",
    "use_legacy_attributes", "validation_fraction", "verbose", "warm_start", "weights",
)  # fmt: skip


def take_apart(family: str, model: Any) -> tuple[list[Any], Any, Any]:
    """Give the column-wise steps, the final estimator and any fitted scaler of its target.

    Refuse a model, fitted or not, that this family's engine cannot run.
    """
    steps, final = unwrap(model)
    inner = model
    scaler = None
    if _is(final, "TransformedTargetRegressor") and _is(final.transformer, "StandardScaler"):
        scaler = getattr(final, "transformer_", None)
        inner = getattr(final, "regressor_", final.regressor)
        inner_steps, final = unwrap(inner)
        steps += inner_steps
    members = members_of(final) if family == "linear" else [final]
    for member in members:
        _check_estimator(family, member)
    for part in [model, inner, *members]:
        check_unpatched(part, _TITLES[family])
    for step in steps:
        check_step(step)
    return steps, final, scaler


def members_of(final: Any) -> list[Any]:
    """Give the model of each output where there is one for each, or else the only model."""
    if _is(final, "MultiOutputRegressor") or _is(final, "MultiOutputClassifier"):
        return list(getattr(final, "estimators_", [final.estimator]))
    return [final]


def _is(model: Any, name: str) -> bool:
    return package_of(model) == "sklearn" and type(model).__name__ == name


def _check_estimator(family: str, model: Any) -> None:
    name = name_of(model)
    is_own = package_of(model) in ("sklearn", "sksurv")
    has_kernel = is_own and name in _WITH_KERNEL
    if family == "linear" and has_kernel and model.kernel == "linear":
        pass
    elif not is_own or name not in _CLASSES[family]:
        if parent := next((c for c in _CLASSES[family] if inherits(model, "sklearn", c)), None):
            raise Unsupported(f"{name} is a subclass of {parent}, and may predict its own way")
        raise OtherKind(f"{name} is not a known {_TITLES[family]}")
    elif has_kernel and model.kernel != "rbf":
        raise Unsupported(f"its kernel is {show(name_of(model.kernel))}, not 'rbf'")
    check_known(f"{name} parameter", model.get_params(deep=False), _PARAMETERS)
