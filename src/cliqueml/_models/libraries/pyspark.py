"""Spark ML models are refused: they predict in the JVM, and only for a Spark frame."""

from typing import Any, NoReturn

from cliqueml._models.libraries import defaults


def refusal() -> TypeError:
    return TypeError(
        "A Spark ML model cannot be explained, since it predicts only for a Spark frame. Train a "
        "model such as LightGBM on frame.sample(...).toPandas(). Then Explainer.transform explains "
        "the whole Spark frame."
    )


class Library(defaults.Library):
    def adopt(self, model: Any) -> NoReturn:
        raise refusal()

    def estimator_type(self, model: Any) -> NoReturn:
        raise refusal()
