"""From the user's call to the `Subject` that is checked."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..mode import using
from ..transforms.primitive import RuleShapeError
from .arguments import Arguments
from .check import check
from .claims import Form, Function, with_backward, with_grad, with_value_and_grad, with_vjp
from .explain import wrong_rule_shape
from .frameworks import framework_of
from .handwritten import Handwritten
from .recorded import recorded
from .report import GradcheckError, GradcheckInconclusive, Report
from .scope import Scope
from .state import keeping_buffers
from .subject import Subject


class _Onlooker:
    """While its steps are watched, a function under `jit` runs eagerly, and so has a graph to check."""

    def forward(self, *step: Any) -> None: ...

    backward = forward


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    grad: Callable[..., Any] | bool | None = None,
    vjp: Callable[..., Any] | None = None,
    backward: Callable[..., Any] | None = None,
    order: int = 1,
    rtol: float | None = None,
) -> Report:
    """Check the derivatives of `f` at `args` against numerical ones.

    `f` is a function of Tensors, a `primitive` or a model. Its arguments are checked, and so are the
    parameters and other leaves that it uses. Given tensors or modules of PyTorch or JAX, it checks that
    framework's gradient. For a plain function and a hand-written gradient, pass one of:

    grad: `grad(*args)` returns the gradients or the Jacobian. With `True`, `f` returns `(value, gradient)`.
    vjp: `vjp(g, *args)` returns the gradients, given a random upstream gradient `g`.
    backward: `f` returns `(out, cache)`, and `backward(dout, cache)` returns the gradients.

    order: 2 checks second derivatives too.
    rtol: the accuracy of a function that is only approximate, such as an ODE solver. Others need none.

    Returns a true `Report`. Raises `GradcheckError` if a gradient is wrong, and `GradcheckInconclusive`
    if the function cannot be tested at this point.
    """
    __tracebackhide__ = True  # pytest then shows the user's line and the message, and not our frames
    rules = {"grad": grad, "vjp": vjp, "backward": backward}
    given = {keyword: rule for keyword, rule in rules.items() if rule is not None and rule is not False}
    _validate(f, given, order, rtol)
    watcher = None if given else _Onlooker()
    try:
        with np.errstate(all="ignore"), using(recording=True, watcher=watcher), ExitStack() as stack:
            arguments = Arguments(f, args)
            scope = Scope([("", f), *zip(arguments.names, args), *(("", rule) for rule in given.values())])
            subject = _subject(f, arguments, given, scope, stack)
            sizes = {n for a in arguments.found for n in (*a.value.shape, a.value.size)}
            return check(subject, order, float(rtol or 0), sizes | scope.sizes)
    except RuleShapeError as error:
        raise wrong_rule_shape(error) from None
    except (GradcheckError, GradcheckInconclusive) as error:
        raise error.with_traceback(None) from None


def _validate(f: object, given: dict[str, Any], order: object, rtol: object) -> None:
    if not callable(f):
        raise TypeError(
            f"gradcheck takes a function, not {type(f).__name__}: write gradcheck(lambda x: ..., x)"
        )
    if len(given) > 1:
        raise TypeError(f"{' and '.join(given)} each give the gradient: pass only one of them")
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    if rtol is not None and not (isinstance(rtol, numbers.Real) and 0 <= float(rtol) < 1):
        raise ValueError(f"rtol must be a number from 0 to below 1, such as 1e-3, not {rtol!r}")
    for keyword, rule in given.items():
        if not callable(rule) and not (keyword == "grad" and rule is True):
            raise TypeError(
                f"{keyword} must be a function that returns the gradient, not {type(rule).__name__}"
            )
        if order > 1:
            raise ValueError(
                f"{keyword} gives first derivatives only: check second ones as gradcheck(df, x, grad=d2f)"
            )


def _subject(
    f: Function, arguments: Arguments, given: dict[str, Any], scope: Scope, stack: ExitStack
) -> Subject:
    for model in scope.models:
        if hasattr(model, "repeatable"):
            stack.enter_context(model.repeatable())
    if not given:
        # What is passed decides. Failing that, what the function reaches, if that is nothing of ours.
        framework = framework_of([f, *arguments.args])
        if not framework and not arguments.found and not scope.parameters and not scope.names:
            framework = framework_of([x for _, x in scope.reached])
        make = framework.subject if framework else recorded
        return stack.enter_context(make(keeping_buffers(f, scope.models), arguments, scope))
    if framework := framework_of(arguments.args):
        stack.enter_context(framework.in_float64())
    form = _form(f, given)
    value, gradients = (keeping_buffers(g, scope.models) for g in (form.value, form.gradients))
    return Handwritten(form._replace(value=value, gradients=gradients), arguments, framework)


def _form(f: Function, given: dict[str, Any]) -> Form:
    [(keyword, rule)] = given.items()
    if rule is True:
        return with_value_and_grad(f)
    return {"grad": with_grad, "vjp": with_vjp, "backward": with_backward}[keyword](f, rule)
