"""The autograd engine that shows its work."""

import importlib
from typing import TYPE_CHECKING, Any

from . import stable as stable
from .mode import no_grad
from .primitive import primitive
from .tensor import Tensor

if TYPE_CHECKING:
    from .anomaly import detect_anomaly
    from .check import GradcheckError, GradcheckInconclusive, gradcheck
    from .native import JitError, jit
    from .show.derivation import derive
    from .show.picture import draw
    from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

# These are loaded on first use, so that importing the engine stays quick.
_MODULES = {
    "anomaly": ["detect_anomaly"],
    "check": ["GradcheckError", "GradcheckInconclusive", "gradcheck"],
    "native": ["JitError", "jit"],
    "show.derivation": ["derive"],
    "show.picture": ["draw"],
    "transforms": ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"],
}

__all__ = [
    "GradcheckError",
    "GradcheckInconclusive",
    "JitError",
    "Tensor",
    "derive",
    "detect_anomaly",
    "draw",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "no_grad",
    "primitive",
    "value_and_grad",
    "vjp",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module 'autograd' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
