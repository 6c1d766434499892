"""Programs over the wider surface of NumPy, with complex numbers, float16 and steps that are left to the library."""

from random import Random

from tests.random_programs import array_code, stores
from tests.random_programs.builder import Builder, Filler, Holes
from tests.random_programs.program import Program

DTYPES = [*array_code.DTYPES, *["complex64", "complex128", "float16"] * 2]


def _subscripts(filler: Filler, holes: str) -> str:
    """For `einsum`. Axes of one size usually get one letter."""
    rng, letters = filler.rng, {}

    def letter(size: int) -> str:
        return letters.setdefault((size, rng.random() < 0.15), "abcdefghijklmnop"[len(letters)])

    inputs = ["".join(map(letter, filler.shape(hole))) for hole in holes.split()]
    output = rng.sample(list(letters.values()), rng.randint(0, min(len(letters), 2)))
    return f"'{','.join(inputs)}->{''.join(output)}'"


HOLES: Holes = {
    **stores.HOLES,
    "vector": lambda f: f.variable(lambda value: value.ndim == 1) + f.rng.choice(["", ".ravel()", "[0]"]),
    "of_one": lambda f: _subscripts(f, "a"),
    "of_two": lambda f: _subscripts(f, "a any"),
    "of_three": lambda f: _subscripts(f, "a any any2"),
    "ufunc": ["add", "add", "maximum", "minimum", "logical_and", "logical_or", "logical_xor", "bitwise_xor"],
    "nan": ["nansum", "nanmean", "nanmax", "nanmin", "nanvar", "nanstd", "nanprod", "nanargmax", "nanargmin"],
    "rare": ["reciprocal", "positive", "fabs", "conj", "real", "imag", "angle", "deg2rad", "bitwise_count", "spacing"],
    "rare_binary": ["lcm", "nextafter", "logaddexp", "float_power", "floor_divide", "isclose", "power"],
    "rare_smooth": ["np.arccosh", "np.arctanh", "special.erf", "special.erfc", "special.expit"],
    "definite": ["({matrix}[:4].mT @ {matrix}[:4] + 9 * np.eye({matrix}.shape[-1]))"],
    "matrix": lambda f: f.variable(lambda value: value.ndim == 2),
    "order": ["'C'", "'F'"],
    "overlap": ["'full'", "'same'", "'valid'"],
    "side": ["'left'", "'right'"],
}

UFUNCS = [
    "np.{rare}({a})",
    "np.{rare_binary}({a}, {operand})",
    "np.divmod({a}, {operand})[{offset}]",
    "np.modf({a})[{offset}]",
    "np.frexp({a})[{offset}]",
    "np.{ufunc}.reduce({a}, axis={axes}{keepdims})",
    "np.{ufunc}.reduce({a}, axis={axis}, initial=1, where={mask})",
    "np.{ufunc}.accumulate({a}, axis={axis})",
    "np.{binary}.outer({a}, {vector})",
    "np.{binary}({a}, {b}, out={a}.copy(), where={mask})",
    "np.{binary}({a}, {b}, dtype={dtype})",
    "{a}.copy().view({dtype})",
    "{a} + 1j * {b}",
    "{a}.real {arithmetic} {b}.imag",
    "np.round({a} / 3, {offset})",
    "np.nan_to_num({a})",
    "np.select([{mask}, {mask2}], [{a}, {b}], 1)",
    "np.polyval([2, -1, 3], {a})",
    "np.polyval({vector}[:3], {a})",
    "{rare_smooth}({a}.real)",
    "np.ldexp({a}, {offset})",
    "np.allclose({a}, {b}, atol=12)",
    "np.array_equal({a}, {same})",
    "np.{ufunc}.reduceat({a}, [0, 2, 2, 1], axis={axis})",
    "np.{ufunc}.reduce({a}, axis={axes}, dtype={dtype})",
    "np.choose(({a} > 0) + ({b} > 2) * 1, [{a}, {operand}, 5])",
    "np.piecewise({a}, [{a} < 0, {a} > 4], [np.negative, 1, np.square])",
    "np.clip({a}, {b}, {operand})",
    "np.digitize({a}, [-2, 0, 3])",
]
CONTRACTIONS = [
    "np.einsum({of_one}, {a})",
    *["np.einsum({of_two}, {a}, {any})"] * 3,
    *["np.einsum({of_three}, {a}, {any}, {any2})"] * 2,
    "np.tensordot({a}, {any}, axes=({axis}, 0))",
    "np.tensordot({a}, {same}, axes=2)",
    "np.inner({a}, {b})",
    "np.matvec({a}, {b})",
    "np.vecmat({vector}, {a})",
    "np.vdot({a}, {same})",
    "np.vecdot({a}, {b})",
    "np.kron({a}, {any}[:2])",
    "np.cross({a}[..., :3], {b}[..., -3:])",
    "np.trace({a}, {offset})",
    "np.linalg.norm({a}, 1, axis={axis}{keepdims})",
    "np.linalg.norm({a})",
    "np.cov({a})",
    "np.convolve({vector}, {vector2}, {overlap})",
    "np.correlate({vector}, {vector2}[:3], {overlap})",
]
STATISTICS = [
    *["np.{nan}({a}, axis={axis}{keepdims})"] * 3,
    "np.cumprod(np.sign({a}), axis={axis})",
    "np.diff({a}, {offset}, axis={axis})",
    "np.diff({a}, axis={axis}, prepend=0)",
    "np.gradient({a}, axis={axis})",
    "np.gradient({a}, s, axis={axis}, edge_order=2)",
    "np.average({a}, axis={axis}, weights=({same} > 0) + 1)",
    "np.ptp({a}, axis={axes})",
    "np.count_nonzero({a}, axis={axes})",
    "{a}.var(axis={axis}, ddof=1)",
    "np.nancumsum({a}, axis={axis})",
    "np.nanmax(np.asarray({a}), axis={axes}, initial=2, where={mask})",
    "np.trapezoid({a}, axis={axis})",
    "special.softmax({a}.real, axis={axes})",
    "special.logsumexp({a}.real, axis={axes}{keepdims})",
    "{a}[{same} > 1].{reduce}()",
    "{a}.{reduce}(axis={axis}, where={mask})",
    "np.searchsorted(np.arange({size}) * 2 - 3, {a}, {side})",
    "np.searchsorted(np.sort({vector}), {a}, {side})",
    "np.interp({a}, np.arange(len({vector})) * 2 - 3, {vector})",
]
SHAPES = [
    "np.tri({size}, {size2}, {offset})",
    "np.eye({size}, {size2}, {offset})",
    "np.linspace({scalar}, s, {size})",
    "np.meshgrid({vector}, {vector2})[{offset}]",
    "np.mgrid[: {size}, 1 : {size2}][{offset}]",
    "np.indices({a}.shape)[{offset}]",
    "np.array([{a}[{element}], {scalar}, {a}.{reduce}()])",
    "np.tile({a}, {widths})",
    "np.repeat({a}, {shift}, axis={axis})",
    "np.diag({a}, {offset})",
    "np.rot90({a})",
    "np.moveaxis({a}, {axis}, {axis2})",
    "np.squeeze({a}[:1], 0)",
    "np.column_stack([{a}, {same}])",
    "np.block([[{a}, {same}], [{same2}, {a}]])",
    "np.append({a}, {same}[:p], axis=0)",
    "np.delete({a}, {offset}, axis={axis})",
    "np.insert({a}, {offset}, 1, axis={axis})",
    "np.resize({a}, ({size}, {size2}))",
    "np.repeat({a}, np.arange(len({a})) % 3, axis=0)",
    "np.r_[{vector}, {scalar}, {vector2}]",
    "np.vander({vector}, 3)",
    "np.fft.fftshift({a})",
    "np.packbits({a} > 1, axis={axis})",
    "np.unpackbits(({a} > 1) * np.uint8(77), axis={axis})",
    "np.insert({a}, [0, 2, 2], 1, axis={axis})",
    "np.trim_zeros(({a} * ({a} > 2)).ravel())",
    "np.ediff1d({a}, to_begin=1)",
    "np.pad({a}, {widths}, mode='reflect', reflect_type='odd')",
    "{a}.reshape({a}.shape[::-1], order={order})",
    "{a}.ravel({order})",
    "{a}.copy({order})",
    "{matrix}[np.tril_indices(len({matrix}), {offset}, {matrix}.shape[1])]",
    "np.stack(np.unravel_index({a}.{arg}(), {a}.shape))",
    "np.pad(abs({a}), {widths}, mode='maximum')",
    "np.pad(abs({a}), {widths}, mode='minimum', stat_length=2)",
    "np.lib.stride_tricks.sliding_window_view({a}, 3, axis={axis})",
    "np.lib.stride_tricks.sliding_window_view({a}, p, axis={axis}).{reduce}(axis=-1)",
]
LIBRARY = [
    "np.sort({a}, axis={axis})",
    "np.argsort({a}, axis={axis}, kind='stable')",
    "np.median({a}, axis={axis})",
    "np.unique({a})",
    "np.nonzero({a})[{offset}]",
    "{a}[{same} {compare} 2]",
    "{a}[{same}[..., :, 0] > 2]",
    "np.argwhere({a} {compare} {operand})",
    "np.compress({same}.ravel() > 2, {a})",
    "np.unique({a}, return_inverse=True, return_counts=True)[{offset}]",
    "np.percentile({a}, [10, 75], axis={axis})",
    "np.histogram({a}, bins=4, range=(-3, 6))[{offset}]",
    "np.isin({a}, {vector})",
    "np.fft.fft({a}, axis={axis})",
    "np.fft.rfft({a}, {size}, axis={axis})",
    "np.linalg.solve({definite}, {matrix}.T)",
    "np.linalg.inv({definite})",
    "np.linalg.cholesky({definite})",
    "np.linalg.eigh({definite})[0]",
]
# Whole statements.
WRITES = [
    "{new} = np.ndarray({a}.shape, {a}.dtype)\n{new}[...] = {b}",
    "np.fill_diagonal({a}, {scalar})",
    "np.put({a}, [0, -1, 3], {scalar})",
    "np.putmask({a}, {same} > 2, {same2} + 1)",
    "np.place({a}, {same} > 2, [1, 2, 3])",
    "{a}.sort(axis={axis})",
    "{a}.imag[...] {update} {same}.real[::-1]",
    "{a}.flat[{shift}::3] = {scalar}",
    "{new} = np.zeros_like({a})\nfor i in range(len({a})):\n    {new}[i] = np.sort({a}[: i + 1], axis=0)[i // 2]",
    "{new} = np.zeros(len({matrix}))\nfor i, row in enumerate({matrix}):\n    {new}[i] = row[row > i % 4][::2].sum()",
    "{new} = np.zeros(len({a}), int)\nfor i in range(len({a})):\n    {new}[i] = len(np.unique({a}[i]))",
]
MODEL_STYLE = [
    "np.hstack([part {arithmetic} part[..., :1] for part in np.split({a}, [1, 3], axis=-1)])",
    "np.stack(list(map(np.negative, [{a}, {same}])), axis={axis})",
    "np.concatenate([u {arithmetic} v for u, v in zip(*[np.array_split(w, 2) for w in ({a}, {same})])])",
    "(lambda w, bias: w {arithmetic} bias)(**dict(layer=dict(bias={b}, w={a}))['layer'])",
]


def generate(rng: Random) -> Program:
    effects = [*WRITES, *stores.VIEWS_AND_COPIES]

    def template() -> str:
        (group,) = rng.choices(
            [UFUNCS, CONTRACTIONS, STATISTICS, SHAPES, LIBRARY, MODEL_STYLE], [3.5, 3, 3, 3.5, 2, 0.4]
        )
        choices = ["{new} = " + rng.choice(group), array_code.expression(rng), rng.choice(effects)]
        return rng.choices(choices, [7, 2, 1])[0]

    builder = Builder(rng, array_code.parameters(rng, DTYPES))
    builder.grow(rng.randint(3, 8), template, HOLES)
    return builder.finish()
