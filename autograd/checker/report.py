"""What a check returns, or raises."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


class GradcheckError(AssertionError):
    """A gradient is wrong. The attributes hold what the message says, or None."""

    argument: str | None = None  # the first that is wrong, which the other attributes describe
    arguments: tuple[str, ...] = ()  # all that are wrong
    index: tuple[int, ...] | None = None
    analytic: float | None = None
    numerical: float | None = None
    operation: str | None = None
    cause: str | None = None


def failure(headline: str, rows: Mapping[str, str | None], **facts: object) -> GradcheckError:
    """An error that shows the `rows` that have a text, and has the `facts` as attributes."""
    lines = [headline] + [f"  {label + ':':<13} {text}" for label, text in rows.items() if text]
    error = GradcheckError("\n".join(lines))
    vars(error).update(facts)
    error.arguments = (error.argument,) if error.argument else ()
    return error


class GradcheckInconclusive(RuntimeError):
    """The gradient can be shown neither right nor wrong at this point."""


@dataclass(frozen=True, repr=False)
class Report:
    """A check that passed. It is always true, so `assert gradcheck(...)` works."""

    checked: dict[str, tuple[int, ...]]  # the name and shape of each input
    fixed: list[str]  # the numeric arguments that were not checked
    order: int
    resolution: float  # an estimate of the least error, in any element, that would have been caught
    largest: float  # the size of the largest element of the gradient, to compare that with
    kinks: list[str]  # the elements at which the one-sided derivatives differ
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        inputs = [f"{name} {shape}" if shape else name for name, shape in self.checked.items()]
        sharp = self.resolution < self.largest
        share = f" ({self.resolution / self.largest:.1g} of the largest gradient)" if sharp else ""
        lines = [
            f"gradcheck passed{f', to order {self.order}' if self.order > 1 else ''}: {listed(inputs)}",
            f"  resolution: errors below {self.resolution:.1g}{share} may go unseen",
        ]
        if self.kinks:
            lines.append(
                f"  kink at {listed(self.kinks)}: any value between the one-sided derivatives passes"
            )
        if self.fixed:
            lines.append(f"  held fixed: {listed(self.fixed)}")
        return "\n".join(lines + [f"  note: {note}" for note in self.notes])


def listed(items: list[str], most: int = 6) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
