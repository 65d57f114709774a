"""Settings for the back end with which arrays of a few dozen entries take the paths of large ones."""

from autograd.compiler.backend.kernels import loops, machine, products
from autograd.compiler.backend.planning import lowering, pieces, schedule, sharing, tiling
from autograd.compiler.backend.rules import layouts
from autograd.program import rewrites

LOW_THRESHOLDS = [
    [],
    [(tiling, "MIN_TILED_AXIS", 4), (tiling, "MIN_TILED_WORK", 1), (tiling, "TILE_BYTES", 64)],
    [(sharing, "MIN_PARALLEL_WORK", 1), (products, "CODE_COST", 0), (rewrites, "LONG_SUM", 2)],
    [(schedule, "MIN_TABLE_STEPS", 1), (schedule, "MAX_LOOP_STEPS", 2), (sharing, "MAX_DOT_TERMS", 2)],
    [(pieces, "MIN_LAZY_SIZE", 1), (pieces, "MIN_LAZY_ROW", 1)],
    [(layouts, "SMALL_PART", 1), (layouts, "MIN_PICKED_ROW", 1), (lowering, "SMALL_PART", 1)],
    [(machine, "_has_wide_registers", lambda: False), (loops, "UNROLL", 2)],
]
