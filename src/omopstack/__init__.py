"""Lasso risk models from OMOP CDM databases, stacked on a few local labels."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts without NumPy.
_HOMES = {
    "LassoLogistic": "models.lasso",
    "Stacker": "models.stacking",
    "JointRisk": "models.joint",
    "OmopstackError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'omopstack' has no attribute {name!r}")
    return getattr(import_module(f"omopstack.{_HOMES[name]}"), name)
