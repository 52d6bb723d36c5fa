"""Find what a copy of an estimator would lose."""

import inspect
import re
from typing import Any

from sklearn.base import clone

from cliqueml._models.nesting import parts_of


def is_setting(value: Any) -> bool:
    """Say whether scikit-learn would rebuild a parameter that is no estimator, as a kernel."""
    if isinstance(value, type) or hasattr(value, "fit") or not hasattr(value, "get_params"):
        return False
    return not list(parts_of(value.get_params(deep=False)))


def spoiled_parameters(part: Any) -> list[str]:
    """Name the parameters that scikit-learn's `clone` changes, as it empties pyGAM's terms."""
    params = part.get_params(deep=False) if hasattr(part, "get_params") else {}
    return [name for name, value in params.items() if _is_spoiled(value)]


def _is_spoiled(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_is_spoiled, value.values() if isinstance(value, dict) else value))
    return is_setting(value) and _contents(clone(value)) != _contents(value)


def has_learned(model: Any) -> bool:
    names = getattr(model, "__dict__", ())
    return any(name.endswith("_") and not name.startswith("_") for name in names)


def lost_attributes(part: Any, copied: Any, copied_again: Any) -> list[str]:
    """Name the settings that an estimator holds outside `get_params`, and its copy does not.

    What differs between two copies, such as a random start, is no setting.
    """
    own, first, second = (getattr(one, "__dict__", {}) for one in (part, copied, copied_again))
    arguments = inspect.signature(type(part)).parameters
    takes_any = any(one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL) for one in arguments.values())
    added = [value for name, value in own.items() if first.get(name) is None]
    if has_learned(part) or any(hasattr(one, "shape") or hasattr(one, "predict") for one in added):
        settings = [name for name in own if takes_any and isinstance(first.get(name), dict)]
    else:  # It shows no sign of a fit, which could have changed any attribute.
        settings = [name for name in own if takes_any or first.get(name) is not None]
    params = part.get_params(deep=False)
    return [
        name
        for name in own
        if name not in params
        and (name in arguments or name in settings)
        and _contents(own[name]) != _contents(first.get(name)) == _contents(second.get(name))
    ]


def _contents(value: Any) -> Any:
    """Describe a value so that equal ones compare equal, wherever they lie in memory."""
    if isinstance(value, dict):
        return {key: _contents(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_contents(item) for item in value]
    if is_setting(value):
        return _contents(vars(value))
    return value if isinstance(value, set) else re.sub("0x[0-9a-fA-F]+", "", repr(value))
