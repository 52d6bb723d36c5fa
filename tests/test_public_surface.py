"""Programs rely on every line of public-surface.txt. Add lines and options, but remove none."""

import dataclasses
import inspect
from pathlib import Path

import cliqueml as cq
from cliqueml._cli import app
from cliqueml._result.run import Run
from cliqueml._typing import Score

KEYS = {field.name for field in dataclasses.fields(Run)}
FOLDS = cq.cross_fit("linear", *cq.datasets.interaction())


def signature(function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return inspect.Signature([p for p in bare if p.name != "self"])


def surface():
    for module in (cq, cq.plot, cq.datasets):
        for name in sorted(module.__all__):
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            yield f"{path}{signature(item)}" if inspect.isfunction(item) else path
            if inspect.isclass(item):
                fields = (
                    [f.name for f in dataclasses.fields(item)]
                    if dataclasses.is_dataclass(item)
                    else []
                )
                for member in sorted(m for m in {*vars(item), *fields} if not m.startswith("_")):
                    value = getattr(item, member, None)
                    yield f"{path}.{member}{signature(value) if callable(value) else ''}"
    yield from (f"cliqueml.FoldModels.{name}" for name in vars(FOLDS) if name[0] != "_")
    for name in ("__getitem__", "__len__"):
        yield f"cliqueml.Explanation.{name}{signature(getattr(cq.Explanation, name))}"
    yield from (f"cliqueml.Explanation.settings[{key!r}]" for key in sorted(KEYS))
    yield from (f"cliqueml.Explanation.settings['score'][{key!r}]" for key in Score.__annotations__)
    for command in ("compare", "counterfactuals", "explain", "report", "show"):
        arguments = app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        )
        for flag in sorted(
            {name for argument in arguments for name in argument.names if name[:2] == "--"}
        ):
            yield f"cliqueml {command} {flag}"


def test_the_public_surface_is_the_pinned_one():
    assert (
        list(surface()) == Path(__file__).with_name("public-surface.txt").read_text().splitlines()
    )


def test_a_run_has_the_declared_settings():
    settings = cq.explain(FOLDS, *cq.datasets.interaction()).settings
    assert {"model", "fallback", "output"} <= set(settings) < KEYS
    assert set(settings["score"]) == Score.__required_keys__
