"""A function of PyTorch's tensors, or a `torch.nn.Module`, as a `Subject`: its gradient is PyTorch's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch

from ...tree import leaves, leaves_with_paths
from ...values import as_value
from ..arguments import Arguments, parameter_names, plain, results
from ..problem import Array, Layout, Pullback, Slot, signed
from ..scope import Scope
from ..subject import Subject, layout_of, telling_shapes

Results = list[tuple[str, torch.Tensor]]
WRONG_SHAPE = r"Function (?P<name>\w+)Backward returned .* got \[(?P<given>.*?)\] .* \[(?P<wanted>.*?)\]"
MOST_RULES = 12  # uses of custom functions that are checked on their own


def owns(x: Any) -> bool:
    return any(isinstance(item, torch.Tensor | torch.nn.Module) for item in leaves(x))


def tensor(value: Array) -> torch.Tensor:
    return torch.tensor(np.asarray(value))


@contextmanager
def in_float64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class Torch(Subject):
    """`run()` computes named results from `sources`, the leaves that are checked, and from `others`.

    These are the user's own tensors, since `run` may reach them in any way. For the length of a call each
    holds a copy of its data, so that nothing which the call writes, such as a running mean, outlasts it.
    """

    def __init__(
        self, sources: dict[torch.Tensor, str], others: list[torch.Tensor], run: Callable[[], Results]
    ) -> None:
        self.sources, self.others, self.run = sources, others, run
        self.inputs = Layout(Slot(name, tuple(t.shape), plain(t).dtype) for t, name in sources.items())
        self.x = self.inputs.join(map(plain, sources))
        self.wide = True
        try:
            self.linearize(self.x)(np.ones(layout_of(self.values(self.x)).size))
        except (RuntimeError, TypeError, ValueError, AssertionError):
            self.wide = False  # a fault of another kind comes again in the dtypes given
            self.notes = ["the function does not run in float64, so it was checked in the dtypes given"]

    @contextmanager
    def _at(self, x: Array, as_given: bool) -> Iterator[None]:
        wide, held = self.wide and not as_given, {t: t.data for t in (*self.sources, *self.others)}
        values = dict(zip(self.sources, map(tensor, self.inputs.split(x))))
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))  # which also ends a `no_grad`
            # Each call starts from the same random state, so dropout keeps one mask.
            stack.enter_context(torch.random.fork_rng({t.device.index for t in held if t.is_cuda}))
            if wide:
                stack.enter_context(in_float64())
            for t, data in held.items():
                dtype = torch.float64 if wide and t.is_floating_point() else t.dtype
                stack.callback(setattr, t, "data", data)
                t.data = values.get(t, data).to(t.device, dtype, copy=True)
            yield

    def values(self, x: Array, as_given: bool = False) -> list[tuple[str, Array]]:
        with self._at(x, as_given):
            return [(name, as_value(plain(out))) for name, out in self.run()]

    def _pull(self, u: torch.Tensor, record: bool = False) -> list[torch.Tensor]:
        outs = [out for _, out in self.run()]
        parts = u.split([out.numel() for out in outs])
        pairs = [
            (out, g.reshape(out.shape).to(out).clone()) for out, g in zip(outs, parts) if out.requires_grad
        ]
        if not pairs:
            return [torch.zeros_like(t) for t in self.sources]
        outs, seeds = map(list, zip(*pairs))
        return list(
            torch.autograd.grad(
                outs,
                list(self.sources),
                seeds,
                retain_graph=True,
                create_graph=record,
                materialize_grads=True,
            )
        )

    def linearize(self, x: Array, as_given: bool = False) -> Pullback:
        def pull(u: Array) -> Array:
            with self._at(x, as_given), telling_shapes(WRONG_SHAPE):
                return self.inputs.join(map(plain, self._pull(tensor(u))))

        return pull

    def derivative(self, outputs: int) -> Torch:
        u = tensor(signed(np.random.default_rng(2), outputs)).requires_grad_()
        names = [f"grad({name})" for name in self.sources.values()]
        return Torch(self.sources | {u: "upstream"}, self.others, lambda: [*zip(names, self._pull(u, True))])

    def custom_rules(self) -> Iterator[tuple[str, Subject]]:
        calls: list[tuple[Any, list[Any]]] = []

        def noting(kind: Any) -> Any:
            forward = kind.forward

            def noted(*args: Any) -> Any:
                own = args[1:] if _takes_context(kind) else args
                calls.append((kind, [_fresh(x) for x in own]))
                return forward(*args)

            return mock.patch.object(kind, "forward", staticmethod(noted))

        with self._at(self.x, False):
            kinds = _custom_functions([out for _, out in self.run()])
        with self._at(self.x, False), ExitStack() as stack:
            for kind in kinds:
                stack.enter_context(noting(kind))
            self.run()
        firsts = {kind: (kind, args) for kind, args in calls}.values()  # one use of each comes first
        for kind, args in [*firsts, *calls][:MOST_RULES]:
            if any(getattr(x, "requires_grad", False) for x in args):
                with subject(kind.apply, Arguments(kind.apply, args), Scope([])) as alone:
                    yield kind.__name__, alone


def _fresh(x: Any) -> Any:
    return x.detach().clone().requires_grad_(x.requires_grad) if isinstance(x, torch.Tensor) else x


def _takes_context(kind: Any) -> bool:
    return kind.setup_context is torch.autograd.Function.setup_context


def _custom_functions(outs: list[torch.Tensor]) -> list[Any]:
    """The subclasses of `torch.autograd.Function` in the graph of `outs`."""
    nodes, stack = {}, [out.grad_fn for out in outs]
    while stack:
        if (node := stack.pop()) is not None and node not in nodes:
            nodes[node] = getattr(node, "_forward_cls", None)
            stack += [source for source, _ in node.next_functions]
    return [kind for kind in dict.fromkeys(nodes.values()) if kind]


def _names(f: Callable[..., Any], arguments: Arguments) -> list[str]:
    """`Function.apply` takes `*args`, but its `forward` has names for them."""
    kind: Any = getattr(f, "__self__", None)
    if torch.autograd.Function in getattr(kind, "__mro__", ()):
        skipped = _takes_context(kind)
        return parameter_names(kind.forward, len(arguments.args) + skipped)[skipped:]
    return arguments.names


def _captured(scope: Scope) -> dict[torch.Tensor, str]:
    """The tensors that the function reaches, with names: those of its modules first."""
    found: list[tuple[str, Any]] = []
    for prefix, model in scope.reached:
        if isinstance(model, torch.nn.Module):
            found += [*model.named_parameters(prefix), *model.named_buffers(prefix)]
            for path, module in model.named_modules(prefix=prefix):
                public = {key: x for key, x in vars(module).items() if not key.startswith("_")}
                found += [
                    p for key, x in public.items() for p in leaves_with_paths(x, f"{path}.{key}".lstrip("."))
                ]
    return {t: name for name, t in reversed([*found, *scope.reached]) if isinstance(t, torch.Tensor)}


@contextmanager
def subject(f: Callable[..., Any], arguments: Arguments, scope: Scope) -> Iterator[Subject]:
    arguments = Arguments(f, arguments.args, _names(f, arguments))
    given = [a for a in arguments.found if isinstance(a.given, torch.Tensor)]
    marked = any(a.given.requires_grad for a in given)  # then the others are constants, as PyTorch has it
    sources: dict[torch.Tensor, str] = {}
    stand_ins, checked = {}, []
    for a in given:
        wanted = a.given.requires_grad or (a.given.is_floating_point() and not marked)
        # A leaf stands for itself, since `f` may also reach it in other ways, such as through its module.
        own = a.given.is_leaf and a.given.requires_grad and a.given not in sources
        with torch.inference_mode(False):
            stand_ins[a.path] = a.given if own else _fresh(a.given).requires_grad_(wanted)
        if wanted:
            sources[stand_ins[a.path]] = a.name
            checked.append(a.path)

    def run() -> Results:
        # Clones, since PyTorch lets no function write into a leaf.
        out = f(*arguments.replaced({path: t.clone() for path, t in stand_ins.items()}))
        return [(name, torch.as_tensor(y)) for name, y in results(out)]

    captured = {t: name for t, name in reversed(_captured(scope).items()) if t not in sources}
    sources |= {t: name for t, name in captured.items() if t.is_leaf and t.requires_grad}
    if not sources:
        raise ValueError("there is nothing to check: pass tensors of floats, or use a module with parameters")
    others = [t for t in (*stand_ins.values(), *captured) if t not in sources and t.is_leaf]
    made = Torch(sources, [t for t in others if not t.is_inference()], run)
    made.fixed = [a.name for a in arguments.found if a.path not in checked]
    yield made
