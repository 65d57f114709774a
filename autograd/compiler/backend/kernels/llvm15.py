"""Kernels on LLVM 15. That is llvmlite 0.44, which Colab's numba needs."""

from __future__ import annotations

import re
from typing import Any

# Later versions have intrinsics for these, which call the C library for each lane.
_NEWER = re.compile(r"@llvm\.(?=(?:tan|asin|acos|atan|atan2|sinh|cosh)\.)")
_DECLARATION = re.compile(r"declare <(\d+) x (\w+)> (@by_lane\.(\w+)\.\w+)\((.*)\)")


def parse(llvm: Any, text: str) -> tuple[Any, Any]:
    """The module with its variables in registers, and its context."""
    context = llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))  # one that knows the type `ptr`
    module = llvm.parse_assembly(_without_newer_intrinsics(_without_splats(text)), context)
    module.verify()
    passes = llvm.create_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module)
    return module, context


def _without_splats(text: str) -> str:
    """Write `splat (double 1.0)` out, in as many lanes as the last type before it has."""
    lanes = 0

    def written_out(match: re.Match[str]) -> str:
        nonlocal lanes
        lanes = int(match["lanes"] or lanes)
        return f"<{', '.join([match['element']] * lanes)}>" if match["element"] else match[0]

    return re.sub(r"<(?P<lanes>\d+) x |splat \((?P<element>[^)]+)\)", written_out, text)


def _without_newer_intrinsics(text: str) -> str:
    declarations = set()

    def definition(match: re.Match[str]) -> str:
        lanes, element, name, function, parameters = match.groups()
        vector, inputs = f"<{lanes} x {element}>", range(parameters.count("<"))
        scalar = f"{element} @{function}{'f' * (element == 'float')}"
        declarations.add(f"declare {scalar}({', '.join(element for _ in inputs)})")
        lines, out = [f"define {vector} {name}({', '.join(f'{vector} %x{i}' for i in inputs)}) {{"], "poison"
        for lane in range(int(lanes)):
            lines += [f"%x{i}.{lane} = extractelement {vector} %x{i}, i32 {lane}" for i in inputs]
            lines += [f"%y{lane} = call {scalar}({', '.join(f'{element} %x{i}.{lane}' for i in inputs)})"]
            lines += [f"%out{lane} = insertelement {vector} {out}, {element} %y{lane}, i32 {lane}"]
            out = f"%out{lane}"
        return "\n".join([*lines, f"ret {vector} {out}\n}}"])

    text = _DECLARATION.sub(definition, _NEWER.sub("@by_lane.", text))
    return "\n".join([text, *sorted(declarations)])
