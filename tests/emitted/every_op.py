"""Programs, as printed IR, that put one element type through every operation that takes it."""

import itertools

import numpy as np

FLOATS = ["f8", "f8e5m2", "f16", "bf16", "f32", "f64"]
INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
TYPES = ["bool", *INTEGERS, *FLOATS]
# Every value of each 4-bit type.
FOUR_BITS = {
    "i4": list(range(-8, 8)),
    "u4": list(range(16)),
    "f4": [sign * size for sign in (1.0, -1.0) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)],
}

OF_FLOATS = "floor ceil round sqrt rsqrt cbrt exp expm1 log log1p sin cos tan tanh erf erfc"
SHIFTS = "shift_left shift_right_logical shift_right_arithmetic"


class Program:
    def __init__(self, role):
        self.role, self.lines, self.results = role, ["fwir 1"], []

    def value(self, text, dtype, shape):
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {text} : {dtype}{list(shape)}")
        return name

    def parameter(self, dtype, shape):
        return self.value(f'{self.role} name="x{len(self.lines)}"', dtype, shape)

    def result(self, text, dtype, shape):
        self.results.append(self.value(text, dtype, shape))

    def __str__(self):
        return "\n".join([*self.lines, f"return {', '.join(self.results)}\n"])


def bits(dtype):
    return 8 if dtype == "f8e5m2" else 1 if dtype == "bool" else int(dtype.lstrip("bfiu"))


def scalar_ops(dtype, shape, role="input"):
    """Every element-wise op, conversion and bitcast."""
    program = Program(role)
    x, y = program.parameter(dtype, shape), program.parameter(dtype, shape)
    if dtype in [*FLOATS, "f4"]:
        unary, binary = f"neg abs sign {OF_FLOATS}", "add sub mul div rem pow max min atan2"
    elif dtype != "bool":
        unary, binary = (
            "neg abs sign not pop_count leading_zeros",
            f"add sub mul div rem pow max min and or xor {SHIFTS}",
        )
    else:
        unary, binary = "not", "max min and or xor"
    for op in unary.split():
        program.result(f"{op}({x})", dtype, shape)
    for op in binary.split():
        program.result(f"{op}({x}, {y})", dtype, shape)
    for op in ("eq", "ne", "lt", "le", "gt", "ge"):
        program.result(f"{op}({x}, {y})", "bool", shape)
    program.result(f"select({program.results[-1]}, {x}, {y})", dtype, shape)
    for other in (other for other in [*TYPES, *FOUR_BITS] if other != dtype):
        program.result(f"convert({x})", other, shape)
        if bits(other) == bits(dtype):
            program.result(f"bitcast({y})", other, shape)
    return program


def folds(dtype, role="input"):
    """Every reduction and scan, a padded window, and reads and writes at run-time positions."""
    program = Program(role)
    for reducer in ("max", "min") if dtype == "bool" else ("sum", "product", "max", "min"):
        # With shared operands the scatters would be one kernel, which the product would take to PyTorch whole.
        x, rows, at = (program.parameter(*each) for each in [(dtype, [6, 7]), (dtype, [3, 1, 7]), ("i32", [3])])
        program.result(f"reduce({x}) reducer={reducer} axes=[1]", dtype, [6])
        program.result(f"scatter({x}, {rows}, {at}) axes=[0] reducer={reducer}", dtype, [6, 7])
        program.result(f"cumulative({x}) reducer={reducer} axis=1", dtype, [6, 7])
    program.result(f"reduce_window({x}) reducer=max size=[1, 3] padding=[[0, 0], [1, 1]]", dtype, [6, 7])
    program.result(f"gather({x}, {at}) axes=[0] sizes=[1, 7]", dtype, [3, 1, 7])
    return program


def products(dtype, role="input"):
    """A usual product, a shallow one, a thin one and a batch, each in its own type and in 32 bits."""
    program = Program(role)
    wide = "f32" if dtype in [*FLOATS, "f4"] else "i32"
    shapes = [([], 32, 70, 32), ([], 32, 3, 32), ([], 2, 40, 32), ([2], 16, 20, 16)]
    for (batch, m, k, n), result in itertools.product(shapes, dict.fromkeys([dtype, wide])):
        x, y = program.parameter(dtype, [*batch, m, k]), program.parameter(dtype, [*batch, k, n])
        axes = "batch=[[0], [0]] contract=[[2], [1]]" if batch else "contract=[[1], [0]]"
        program.result(f"dot({x}, {y}) {axes}", result, [*batch, m, n])
    return program


def edges(dtype):
    """The values at which a type's operations are most likely to go wrong, as `float64` or as the integer type."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(f"{'u' * (dtype[0] == 'u')}int{bits(dtype)}")
        values = [0, 1, 2, 3, 7, 8, 63, 100, limits.max - 1, limits.max, -1, -2, -100, limits.min + 1, limits.min]
        return np.array([x for x in values if x >= limits.min], limits.dtype)
    sizes = [
        0,
        2**-16,
        2**-9,
        3 * 2**-10,
        0.3,
        1,
        1.0625,
        1.125,
        2.5,
        130,
        448,
        464,
        465,
        61439,
        61440,
        3e9,
        1e19,
        np.inf,
    ]
    return np.array([*sizes, *(-np.float64(x) for x in sizes), np.nan])
