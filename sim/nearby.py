"""A quick look from above for the few boxes that a ray may meet."""

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper
from .blockers import COS, LENGTH, SIN, WIDTH, X, Y
from .exact import Doubles
from .mirrors import Mirror, Point, folded

HALF = 0.501
"""Of a box's size, with room for rounding."""
LANES = 8


@helper
def outlines_of(boxes: Doubles) -> Doubles:
    """[slots, 6, boxes]: x and y of the centre, of half the length, and of half the width.

    NaN, which meets nothing, pads the boxes to a number that the CPU takes in whole vectors.
    """
    count = boxes.shape[1]
    outlines = np.empty((len(boxes), 6, -(-count // LANES) * LANES))
    for slot in range(len(boxes)):
        for box in range(outlines.shape[2]):
            own = min(box, count - 1)
            cos, sin = boxes[slot, own, COS], boxes[slot, own, SIN]
            length, width = HALF * boxes[slot, own, LENGTH], HALF * boxes[slot, own, WIDTH]
            outlines[slot, 0, box] = boxes[slot, own, X] if box < count else np.nan
            outlines[slot, 1, box] = boxes[slot, own, Y]
            outlines[slot, 2, box], outlines[slot, 3, box] = length * cos, length * sin
            outlines[slot, 4, box], outlines[slot, 5, box] = -width * sin, width * cos
    return outlines


@helper
def boxes_near(
    outlines: Doubles,
    mirrors: tuple[Mirror, Mirror, Mirror],
    bounces: int,
    site: Point,
    ray: Point,
    near: NDArray[np.intp],
    touches: NDArray[np.int64],
) -> int:
    """List in `near` each leg and box whose whole line touches it, and count them.

    `outlines` are one slot's, and `touches` is work space.
    """
    count = np.uint64(0)
    for leg in range(bounces + 1):
        (x, y), (dx, dy) = folded(mirrors[leg], site, ray)
        for box in range(len(touches)):
            aside = (outlines[0, box] - x) * dy - (outlines[1, box] - y) * dx
            across = abs(outlines[2, box] * dy - outlines[3, box] * dx)
            across += abs(outlines[4, box] * dy - outlines[5, box] * dx)
            touches[box] = abs(aside) <= across
        for box in range(len(touches)):
            if touches[box]:
                near[count, 0], near[count, 1] = leg, box
                count += np.uint64(1)
    return int(np.int64(count))
