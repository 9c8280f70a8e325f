"""One line that says what to install when an optional dependency is missing."""

from __future__ import annotations

from importlib.util import find_spec

_EXTRA_OF_MODULE = {
    "torch": "torch",
    "transformers": "models",
    "ortools": "peers",
    "distributed": "cluster",
}


class UnavailableError(ImportError):
    """This machine lacks something that the work needs: a package, or a GPU."""


def require(module: str, needed_by: str) -> None:
    if find_spec(module) is None:
        raise UnavailableError(
            f"{needed_by} needs {module}: install knapbench's '{_EXTRA_OF_MODULE[module]}' extra,"
            f" or run: pip install {module}"
        )
