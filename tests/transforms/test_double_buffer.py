"""`u = step(u)` in a loop builds each array in the memory of the one before last, and copies nothing back."""

import numpy as np
from compare import check, sample

from polyjit.ir.graph import walk
from polyjit.transforms.copying import first_version

GRID = sample((9, 12))


def copies_in_loops(program):
    """The stores in a loop that move all of one buffer into another."""
    inside = [inner for node in program._variant.graph.nodes if node.op == "loop" for inner in walk([node])]
    stores = [node for node in inside if node.op == "store" and node.args[1].shape == node.shape]
    return [node for node in stores if first_version(node.args[1]).op in ("param", "mutable")]


def relaxed(u):
    new = u.copy()
    new[1:-1, 2:-1] = 0.25 * (u[:-2, 2:-1] + u[2:, 2:-1] + u[1:-1, :-3] + u[1:-1, 3:])
    return new


def test_any_number_of_steps():
    def f(u, steps):
        for t in range(2, steps):
            u = relaxed(u)
            u[0, 0] = t
        return u

    jitted = check(f, *[(GRID, steps) for steps in (5, 6, 3, 2, -3)], (GRID[:3, :4], 5), opt=1)
    program = jitted.inspect(GRID, 5)
    assert not copies_in_loops(program)
    assert program.scratch_bytes < 2 * GRID.nbytes


def test_a_loop_that_ends_on_data():
    def f(u, tolerance):
        for t in range(12):  # noqa: B007
            new = (np.roll(u, 1) + u) / 2
            change, u = abs(new - u).max(), new
            if change < tolerance:
                break
        return u, change, t

    tolerances = (100.0, 3.0, 2.0, 1.0, 0.7, 0.0)
    assert {f(GRID[0], tolerance)[2] % 2 for tolerance in tolerances} == {0, 1}
    check(f, *[(GRID[0], tolerance) for tolerance in tolerances], opt=1)


def test_two_fields_of_which_one_is_the_callers():
    def f(u, v, steps):
        for _ in range(steps):
            u[0] = 1
            new_u, new_v = np.zeros_like(u), np.empty_like(v)
            for i in range(len(u)):
                new_v[i] = v[i - 1] + u[i] / 2
            new_u[1:] = u[:-1] - v[1:] / 4
            u[:], v = new_u, new_v
        return v

    check(f, *[(GRID[0], GRID[1], steps) for steps in (4, 5, 1)], opt=1)
