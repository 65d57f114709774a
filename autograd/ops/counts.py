"""What the likelihoods of counts need beside SciPy's functions. Formulas know these without loading SciPy."""

from typing import NoReturn

import numpy as np

from .base import Op, Value, define


class NoDerivative:
    """Stands in the place of a rule that there is not, and refuses if the gradient is asked for."""

    def __init__(self, what: str) -> None:
        self.what = what

    def __bool__(self) -> bool:
        return False

    def __call__(self, *_: Value, **__: object) -> NoReturn:
        raise TypeError(
            f"there is no derivative with respect to {self.what}: "
            "pass it as a plain number or array, or as t.detach() if no gradient is wanted"
        )


discrete = define(
    "discrete",
    lambda k: +k,
    NoDerivative("a count, which takes whole values only"),
    kind="elementwise",
    composite=True,
)
xdivy: Op = define(  # x / y, but 0 wherever x is, and so are its derivatives in y
    "xdivy",
    np.errstate(all="ignore")(lambda x, y: np.where(x == 0, 0, np.divide(x, y))[()]),
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -g * xdivy(out, y),
    kind="elementwise",
    composite=True,
)
