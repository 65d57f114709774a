"""The driver for named rewrites. The compiler has one set of them, and the formulas another."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from ..ops import Op

if TYPE_CHECKING:
    from .steps import Step

S = TypeVar("S", bound="Step")
Rule = TypeVar("Rule", bound=Callable[..., object])


class Rewrites(Generic[S]):
    """A set of rules. Each is a function that returns a replacement for a step, or None to keep the step."""

    def __init__(self) -> None:
        self.by_name: dict[str, Callable[..., S | None]] = {}
        self.by_target: dict[Op | str, list[Callable[..., S | None]]] = {}

    def on(self, *targets: Op | str) -> Callable[[Rule], Rule]:
        """Declare a rule for these operations, or for all of a kind, such as "elementwise"."""

        def declare(rule: Callable[..., S | None]) -> Callable[..., S | None]:
            self.by_name[rule.__name__] = rule
            for target in targets:
                self.by_target.setdefault(target, []).append(rule)
            return rule

        return declare  # type: ignore[return-value]

    def apply(self, step: S, context: object = None) -> S | None:
        """What the first rule that fits makes of `step`. Rules get the `context`, if any, before the step."""
        for target in (step.op.kind, step.op):
            if target in self.by_target:
                for rule in self.by_target[target]:
                    if (new := rule(step) if context is None else rule(context, step)) is not None:
                        return new
        return None
