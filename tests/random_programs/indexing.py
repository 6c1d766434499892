"""Programs that gather, scatter and assign through masks."""

from random import Random

from tests.random_programs import array_code, stores
from tests.random_programs.builder import TRIALS, Builder, Filler, Holes
from tests.random_programs.program import Parameter, Program

INDEX_DTYPES = ["int64", "int64", "int64", "int32", "int16", "uint16", "uint64"]


def _positions(filler: Filler, axis: int) -> str:
    """Indices into one axis of the subject."""
    rng, shape, sizes = filler.rng, filler.shape("a") or (1,), TRIALS[0].sizes
    extent = f"{filler['a']}.shape[{axis}]"
    given = {sizes["n"]: "rows", sizes["m"]: "columns"}.get(shape[axis])
    if given and rng.random() < 0.65:
        return rng.choice([given] * 4 + [f"{given}[::-1]", f"{given} // 2"])
    integers = filler.variable(lambda value: value.dtype.kind in "iu" and value.ndim < 3)
    computed = [f"rows % {extent}", f"columns % {extent}", f"{integers} % {extent}", f"np.arange({extent})[::-1]"]
    return f"({rng.choice([*computed, f'np.arange({extent}) // 2', '[0, -1, 0]', 'range(2)'])})"


def _advanced_index(filler: Filler) -> str:
    rng, rank = filler.rng, max(len(filler.shape("a")), 1)
    items = [rng.choice([":", ":", ":", "1:", "::-1", "0", "p"]) for _ in range(rank)]
    chosen = rng.sample(range(rank), min(rank, rng.choice([1, 1, 2])))
    for axis in chosen:
        items[axis] = _positions(filler, axis)
    if len(chosen) > 1 and rng.random() < 0.4:
        items[chosen[0]] = f"np.asarray({items[chosen[0]]})[:, None]"
    if rng.random() < 0.15:
        items.insert(rng.randint(0, rank), rng.choice(["None", "..."]))
    return ", ".join(items)


HOLES: Holes = {
    **stores.HOLES,
    "a": lambda f: f.variable(lambda value: value.ndim > 0),
    "at": _advanced_index,
    "first": lambda f: _positions(f, 0),
    "last": lambda f: _positions(f, -1),
    "along": ["{same}.{arg}(axis={axis}, keepdims=True)", "(abs({same}).astype(np.int64) % {a}.shape[{axis}])"],
    "value": ["{scalar}", "{any}", "{same}[{at}]", "{same}[{at}][::-1]", "{same}[{at}] {arithmetic} {scalar}"],
    "scatter": ["add", "add", "add", "subtract", "multiply", "maximum", "minimum"],
    "where": ["{same} {compare} {scalar2}", "{a} {compare} {b}", "({a} > 0) & ({same} < 5)"],
}

GATHERS = [
    *["{a}[{at}]"] * 6,
    "{a}[{at}] {arithmetic} {same}[{at}]",
    "{a}[{at}].{reduce}(axis=-1)",
    "{a}[{first}][..., {last}]",
    "{a}[{first}[0]]",
    "{a}[rows[rows % len(rows)]]",
    "np.take({a}, {last}, axis=-1)",
    "np.take({a}, {first})",
    "np.take({a}, rows * 3, axis={axis}, mode='wrap')",
    "np.take({a}, columns * 3, axis={axis}, mode='clip')",
    "np.take_along_axis({a}, {along}, axis={axis})",
    "np.bincount(abs(rows))",
    "np.bincount(abs(columns).ravel(), minlength={size})",
    "np.bincount(abs(rows), weights={same}[rows, -1], minlength=len({a}))",
]
SCATTERS = [
    *["{a}[{at}] {update} {value}"] * 6,
    *["np.{scatter}.at({a}, {first}, {scalar})"] * 1,
    *["np.{scatter}.at({a}, {first}, {same}[{first}][::-1])"] * 2,
    "np.{scatter}.at({a}, ({first}, {last}), {same}[{first}, 0])",
    "np.{scatter}.at({a}, (slice(None), {last}), {same}[:, {last}])",
    "{new} = np.zeros_like({a})\nnp.add.at({new}, {first}, {a}[{first}][::-1])",
    "{new} = np.zeros_like({a})\n{new}[{at}] {update} {value}",
    "{new} = np.zeros(abs(rows).max() + 1, {dtype})\nnp.add.at({new}, abs(rows), 1)",
    "np.put_along_axis({a}, {along}, {scalar}, axis={axis})",
    "np.put_along_axis({a}, {along}, np.take_along_axis({same2}, {along}, {axis})[::-1], axis={axis})",
    "rows[rows % len(rows)] = rows[::-1]",
]
MASKS = [
    *["{a}[{where}] {update} {scalar}"] * 3,
    "{new} = {where}\n{a}[{new}] {update} {same2}[{new}]",
    "{new} = {where}\n{a}[{new}] = {a}[{new}] {arithmetic} {same2}[{new}]",
    "{a}[{same}[..., :, 0] > 1] {update} {scalar}",
    "{a}[:, {same}[0, :] > 1] {update} {scalar}",
    "{a}[{same}[:, -1] < 2] = {same2}[0]",
    "np.copyto({a}, {b}, where={where})",
]


def generate(rng: Random) -> Program:
    def template() -> str:
        choices = ["{new} = " + rng.choice(GATHERS), rng.choice(SCATTERS), rng.choice(MASKS)]
        return rng.choices([*choices, array_code.expression(rng), stores.statement(rng)], [4, 4, 1.5, 3, 1])[0]

    rows = Parameter("rows", rng.choice(INDEX_DTYPES), rng.choice("kkn"), indexes="n")
    columns = Parameter("columns", rng.choice(INDEX_DTYPES), rng.choice(["k", "k", "n", "nk", "3"]), indexes="m")
    builder = Builder(rng, [rows, columns, *array_code.parameters(rng)])
    builder.grow(rng.randint(2, 7), template, HOLES)
    return builder.finish()
