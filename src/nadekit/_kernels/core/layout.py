"""The description of a network that kernels take, and the array shapes that they share.

    D columns, of which N are numeric;  I input rows;  K outputs;  H hidden units.

    codes   int16   (n, D)   each cell's outcome; UNOBSERVED; or `n_discrete` for a plain number
    values  float64 (n, N)   the numeric cells in their own units, NaN where blank
    order   int32   (D,)     the column at each position

For quadrature, the code `n_discrete + 1` makes a cell stand for an interval about its value.
`values` is then (n, 2N), and its second half holds the intervals' half-widths in u.

Rows are processed in blocks of LANES, one row per lane, so a head is vector arithmetic on
logits of shape (K, LANES).

Hidden units do not interact, so the weights are cut into tiles of TILE units. A tile's states
for a block fit the L1 cache, and in training each tile is one thread's task. The flat parameter
vector holds, in order:

    hidden tiles  (n_hidden_tiles, tile_rows, TILE)   rows of W, then c, then the untied rows of V
    direct tiles  (n_direct_tiles, I, TILE)           U, cut along its outputs
    b             (K,)
    alpha         (D,)                                by position
    further tiles (L - 1, n_hidden_tiles, rows, TILE) rows of M, padded to whole tiles, then of p

Each further layer does h += relu(h M + p_i), where p_i belongs to the column being predicted.
"""

from typing import NamedTuple

import numpy as np

from nadekit._kernels.core.compiling import inlined
from nadekit._kernels.core.simd import LANES
from nadekit._typing import Array

TILE = 4 * LANES
PLANE = LANES * TILE  # One tile's values for a whole block.

NO_INPUT = -1

# The outputs of REAL and WHOLE are their discrete outcomes' logits, then their components' logits,
# means and log scales. Those of GRID are the own logits of its heaps and of any blank, a value for
# each knot, the logits of the weekdays and of the hours, and then the components as before.
BERNOULLI, SOFTMAX, REAL, WHOLE, GRID = range(5)
GRID_COMPONENTS = 3
# A grid's knots count this much, as inputs and as outputs. So they learn more slowly than its
# slope and its Gaussians, and overfit less.
KNOT_GAIN = 0.3
MAX_LAYERS = 8

COLUMN = np.dtype(
    [
        ("head", "i4"),
        ("index", "i4"),
        ("first_code", "i4"),  # Where code 0 lies in `input_row` and `point_value`.
        ("n_discrete", "i4"),
        ("first_output", "i4"),
        ("n_outputs", "i4"),
        ("is_numeric", "?"),
        # The rest is for numeric columns.
        ("n_components", "i4"),
        ("slot", "i4"),  # Its column in `values`.
        ("slope_row", "i4"),  # The input row that is scaled by the value. The knots' rows follow.
        ("n_knots", "i4"),
        # The network sees u = (asinh((x - shift) / width) - centre) / spread.
        ("shift", "f8"),
        ("width", "f8"),
        ("centre", "f8"),
        ("spread", "f8"),
        ("floor", "f8"),  # The minimum scale of a component, in units of u.
        ("low", "f8"),
        ("high", "f8"),
        # A grid's code is bin * n_phases + phase, and its phase is weekday * hours + hour.
        ("first_bin", "i4"),  # In `bins`.
        ("n_bins", "i4"),
        ("n_phases", "i4"),
        ("n_weekdays", "i4"),  # 0 or 7. Their input rows follow the knots', and the hours' theirs.
        ("n_hours", "i4"),  # 0 or 24.
        ("n_own", "i4"),
    ],
    align=True,
)

# A grid's bin: its rank's normal score, its place among the knots, the constant in its logit, and
# which of the column's own logits it has, or NO_INPUT.
BIN = np.dtype([("score", "f4"), ("place", "f4"), ("log_share", "f4"), ("own", "i4")], align=True)

# A mixture's knots are spread over [-KNOT_REACH, KNOT_REACH] in u, clipped at INPUT_REACH.
KNOT_REACH, INPUT_REACH = 2.5, 6.0
MAX_LOG_SCALE = 20.0


class Layout(NamedTuple):
    columns: Array  # COLUMN (D,)
    input_row: Array  # int32, by first_code + code: the row of W that it adds, or NO_INPUT
    point_value: Array  # float64, by first_code + code: the number that it stands for, or NaN
    output_row: Array  # int32 (K,): the tile row that serves as each output's row of V
    n_inputs: int
    n_hidden: int
    n_hidden_tiles: int
    n_direct_tiles: int
    tile_size: int
    direct_start: int
    bias_start: int
    alpha_start: int
    relu: bool
    rescale: bool
    bins: Array  # BIN, for each bin of each grid
    n_further: int  # L - 1
    further_start: int
    # bool (D, D): whether column j may read column i, at [i, j]. Empty if the graph is not pruned.
    parents: Array = np.zeros((0, 0), bool)


@inlined
def is_pruned(net: Layout) -> bool:
    return len(net.parents) > 0


@inlined
def direct_start(net: Layout, tile: int) -> int:
    """Where a tile of direct weights begins among the parameters."""
    return net.direct_start + tile * net.n_inputs * TILE


@inlined
def layer_start(net: Layout, layer: int, tile: int) -> int:
    """Where the weights of a further layer, counted from 0, begin for one tile of its units."""
    layer_rows = net.n_hidden_tiles * TILE + len(net.columns)
    return net.further_start + (layer * net.n_hidden_tiles + tile) * layer_rows * TILE
