"""Running sums and products, in NumPy's order."""

from __future__ import annotations

from ....ops import Op
from ..memory import View
from ..operations import REDUCTIONS, RUNNING
from .axes import Cursor, merged_axes
from .ir import Kernel, Variable
from .machine import vector_bytes


def running(op: Op, axis: int, x: View, out: View) -> Kernel:
    """Vectors run along the axes after `axis`, if there are any."""
    kernel, (_, combine, identity) = Kernel(), REDUCTIONS[RUNNING[op]]
    before = merged_axes(out.shape[:axis], [x.strides[:axis], out.strides[:axis]])
    after = merged_axes(out.shape[axis + 1 :], [x.strides[axis + 1 :], out.strides[axis + 1 :]])
    along, lanes = (
        (out.shape[axis], [x.strides[axis], out.strides[axis]]),
        vector_bytes() // out.dtype.itemsize,
    )
    for start, (reads, writes) in Cursor.at_start(kernel, [x, out]).in_vectors([*before, *after], lanes):
        so_far = Variable(kernel.constant(identity, out.dtype, len(reads)))
        with start.over([along]) as (_, (source, target), _):
            so_far.set(combine(so_far.get(), kernel.load(source, x.dtype, reads).to(out.dtype)))
            kernel.store(so_far.get(), target, writes)
    return kernel
