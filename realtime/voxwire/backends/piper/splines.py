"""The splines of VITS's duration predictor. The export of each has hundreds of tiny nodes, which mask and scatter."""

import math
from functools import partial

import numpy as np
from onnx import TensorProto

from voxwire.backends.piper.graph import NewNodes

_FLOOR = np.array(1e-3, np.float32)  # VITS's least share of the range for a bin, and its least slope
_BOUND = np.array(5, np.float32)


def inverse_spline(new: NewNodes, given: str, parameters: str, bins: int, channels: int) -> str:
    """Return the x at which a rational-quadratic spline reaches each given y. Past the bound, x is y.

    Both are [time, 1]. `parameters` is [time, 3 × bins - 1], from a network that has that many channels.
    """
    add, subtract, multiply, divide = (partial(new, op_type) for op_type in ("Add", "Sub", "Mul", "Div"))
    knots, y = _knots(new, parameters, bins, channels), new("Clip", given, -_BOUND, _BOUND)
    is_passed = new("GreaterOrEqual", new("Unsqueeze", y, [1]), new("Slice", knots, [1, 1], [2, bins], [1, 2]))
    passed = new("ReduceSum", new("Cast", is_passed, to=TensorProto.INT64), [2])
    ends = new("GatherElements", knots, add(passed, np.array([[0, 1]] * 3)), axis=2)
    x0, x1, y0, y1, slope0, slope1 = new.split(new("Reshape", ends, [-1, 6]), 6, axis=1)
    width, height, rise = subtract(x1, x0), subtract(y1, y0), subtract(y, y0)
    slope = divide(height, width)
    # The share of the bin's width solves a t² + b t = c.
    bend = multiply(rise, subtract(add(slope0, slope1), add(slope, slope)))
    a, b = add(bend, multiply(height, subtract(slope, slope0))), subtract(multiply(height, slope0), bend)
    twice_c = multiply(add(slope, slope), rise)
    discriminant = new("Relu", add(multiply(b, b), multiply(add(a, a), twice_c)))
    share = divide(twice_c, add(b, new("Sqrt", discriminant)))
    return new("Where", new("Equal", y, given), add(x0, multiply(share, width)), given)


def _knots(new: NewNodes, parameters: str, bins: int, channels: int) -> str:
    """Return [time, 3, bins + 1]: the x, the y and the slope of each knot, from one bound to the other."""
    rows, divisor = new("Unsqueeze", parameters, [1]), np.array(math.sqrt(channels), np.float32)
    sizes = new("Reshape", new("Div", new("Slice", rows, [0], [2 * bins], [2]), divisor), [-1, 2, bins])
    running_sum = np.triu(np.ones((bins, bins + 1), np.float32), 1) * 2 * _BOUND * (1 - bins * _FLOOR)
    least = _BOUND * (2 * _FLOOR * np.arange(bins + 1, dtype=np.float32) - 1)
    places = new("Add", new("MatMul", new("Softmax", sizes, axis=2), running_sum), least)
    slopes = new("Add", new("Softplus", new("Slice", rows, [2 * bins], [3 * bins], [2])), _FLOOR)
    return new("Concat", places, new("Pad", slopes, [0, 0, 1, 0, 0, 1], np.array(1, np.float32)), axis=1)
