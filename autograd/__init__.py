"""The autograd engine that shows its work."""

import importlib
from typing import TYPE_CHECKING, Any

from .mode import no_grad
from .tensor import Tensor
from .transforms.primitive import primitive

if TYPE_CHECKING:
    from .checker import GradcheckError, GradcheckInconclusive, gradcheck
    from .checker.backprop import check_backward
    from .compiler import JitError, jit
    from .formulas.derivation import derive
    from .pictures.picture import draw
    from .safety.anomaly import detect_anomaly
    from .transforms.derivatives import elementwise_grad, grad, value_and_grad, vjp
    from .transforms.jacobians import hessian, jacobian, jvp
    from .transforms.scan import scan
    from .transforms.vmap import vmap

# These are loaded on first use, so that importing the engine stays quick.
_MODULES = {
    "safety.anomaly": ["detect_anomaly"],
    "checker": ["GradcheckError", "GradcheckInconclusive", "gradcheck"],
    "checker.backprop": ["check_backward"],
    "compiler": ["JitError", "jit"],
    "formulas.derivation": ["derive"],
    "pictures.picture": ["draw"],
    "transforms.derivatives": ["elementwise_grad", "grad", "value_and_grad", "vjp"],
    "transforms.jacobians": ["hessian", "jacobian", "jvp"],
    "transforms.scan": ["scan"],
    "transforms.vmap": ["vmap"],
}

__all__ = [
    "GradcheckError",
    "GradcheckInconclusive",
    "JitError",
    "Tensor",
    "check_backward",
    "derive",
    "detect_anomaly",
    "draw",
    "elementwise_grad",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "no_grad",
    "primitive",
    "scan",
    "value_and_grad",
    "vjp",
    "vmap",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module 'autograd' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
