"""Programs that select by masks, search, sort and count."""

from random import Random

from tests.random_programs import array_code, stores
from tests.random_programs.builder import Builder, Holes
from tests.random_programs.program import Program

HOLES: Holes = {
    **stores.HOLES,
    "a": lambda f: f.variable(lambda value: value.ndim > 0),
    "real": lambda f: f.variable(lambda value: value.ndim > 0 and value.dtype.kind != "c"),
    "where": [
        *["{same} {compare} {scalar2}"] * 2,
        "{a} == {a}.max()",
        "{a} != {a}.min()",
        "({a} > 0) & ({same} < 5)",
        "np.arange({a}.size).reshape({a}.shape) % 150 < 90",
    ],
    "table": ["np.sort({real2}, axis=None)", "np.sort({real2}.ravel())[::2]", "np.arange(-4, 5)", "[-1.5, 0, 2]"],
    "side": ["'left'", "'right'"],
    "kind": ["None", "'stable'", "'heapsort'"],
    "middle": ["median", "median", "nanmedian"],
    "quantile": ["quantile", "percentile", "nanquantile"],
    "share": ["0.3", "1.0", "[0, 0.5, 0.91]"],
    "method": ["'linear'", "'linear'", "'lower'", "'nearest'", "'midpoint'", "'hazen'", "'weibull'"],
    "bins": ["1", "4", "10", "[-3, 0, 0.5, 4]"],
    "limits": ["(-4, 3)", "(0.1, 8.0)", "(2, 2)"],
    "part": ["0", "0", "1"],
    "find": ["argmax", "argmin", "any", "all"],
}

SELECTIONS = [
    *["{a}[{where}]"] * 3,
    "{a}[{where}] {arithmetic} {same2}[{where}]",
    "({a} {arithmetic} {same2})[{where}]",
    "{a}[{where}][::-2]",
    "{a}[{where}].{reduce}()",
    "{a}[{where}].cumsum()",
    "len({a}[{where}])",
    "{a}.T[({where}).T]",
    "{a}[({where})[..., 0]]",
    "{a}[..., ({where})[0]]",
    "{a}[np.nonzero({where})]",
    "{a}.ravel()[np.flatnonzero({where})]",
    "np.flatnonzero({where})[-1]",
    "np.flatnonzero({a})",
    "np.argwhere({where})",
    "np.extract({where}, {same2})",
    "np.packbits({where}, axis={axis})",
    "np.unpackbits(np.packbits({where}), bitorder='little')",
    "({where}).{find}()",
    "({where}).{find}(axis={axis})",
    "{real}.{find}()",
]
SEARCHES = [
    *["np.searchsorted({table}, {real}, {side})"] * 2,
    "np.searchsorted({table}, {real} * 2, {side}) {arithmetic} {real}",
    "np.searchsorted({table}, np.sort({real}, axis=None), {side})",
    "np.searchsorted({table}, {a}[{where}])",
    "np.isin({a}, {a}[{where}])",
    "np.isin({real}, {table}, invert=True)",
    "np.digitize({real}, {table})",
]
SORTS = [
    "np.sort({a}, axis={axis})",
    "np.argsort({a}, axis={axis}, kind={kind})",
    "np.sort({a}[{where}], kind={kind})",
    "np.partition({a}, 1, axis={axis})",
    "np.argpartition({a}, -2, axis={axis})",
    "np.{middle}({real}, axis={axis})",
    "np.{middle}({real}, keepdims=True)",
    "np.median({a}[{where}])",
    "np.{quantile}({real}, {share}, axis={axis}, method={method}) + 0",
    "np.{quantile}({real}, {share}) + 0",
]
COUNTS = [
    "np.histogram({real}, {bins})[{part}]",
    "np.histogram({real}, 7, {limits})[{part}]",
    "np.histogram({real}, 3, weights={real} * 1.0)[0]",
    "np.histogram2d({real}.ravel(), {real}.ravel()[::-1], {bins})[{part}]",
    "np.bincount(({real}.ravel() > 0) * 3 + ({real}.ravel() < 4))",
]
STATEMENTS = [
    "{a}.sort(axis={axis})",
    "for i in range(len({a}) - 2):\n    {a}[i : i + 3].sort(axis=0)",
    "{new} = np.zeros(len({real}))\nfor i in range(len({real})):\n    {new}[i] = np.median({real}[i : i + 4])",
    "{new} = np.zeros(3, np.int64)\nfor v in {real}.ravel():\n    {new}[int(v > 0) + int(v > 4)] += 2",
    "{new} = np.zeros((2, 3))\nnp.maximum.at({new}, (({real} > 0) * 1, ({real} > 3) * 2), {real} * 2.0 - 1)",
    "{a}[{where}] = {same2}[{where}][::-1]",
    "{a}[...] = np.searchsorted({table}, {a})",
    "{new} = np.zeros(len({a}))\nfor i in range(len({a})):\n    {new}[i] = len(np.flatnonzero({a}[i] > 0))",
    "{new} = np.zeros(len({a}))\nfor i in range(len({a})):\n    {new}[i] = np.sum(np.searchsorted({table}, {a}[i]))",
    "{new} = {a}.ravel()\nfor i in range(3):\n    {new} = {new}[{new} > i - 2] - 1",
]


def generate(rng: Random) -> Program:
    def template() -> str:
        values = ["{new} = " + rng.choice(templates) for templates in (SELECTIONS, SEARCHES, SORTS, COUNTS)]
        return rng.choices([*values, rng.choice(STATEMENTS), array_code.expression(rng)], [5, 2, 4, 2, 3, 2])[0]

    builder = Builder(rng, array_code.parameters(rng))
    builder.grow(rng.randint(1, 4), template, HOLES)
    return builder.finish()
