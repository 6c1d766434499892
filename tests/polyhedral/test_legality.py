"""Programs on which a transformation is almost legal."""

from dataclasses import replace

import numpy as np
from compare import check, sample
from structure import code

import polyjit
from polyjit.ir.machine import compiling_for, current_machine


def test_a_temporary_does_not_live_in_an_output_that_a_loop_may_leave_unfinished():
    def until_large(x):
        out = np.zeros(len(x))
        out[0] = 1
        sums = np.cumsum(x[::-1]) + out[0]
        for i in range(len(x)):
            out[i] = sums[i] * 2
            if x[i] > 5:
                break
        return out

    check(until_large, (np.arange(10.0),), opt=1)


def test_threads_do_not_share_the_sum_of_one_row():
    def rows_and_total(x, rows):
        total = 0
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                rows[i] += x[i, j]
                total += x[i, j]
        return total

    args = sample((3, 50), np.int64), np.zeros(3, np.int64)
    c = code(check(rows_and_total, args).inspect(*args))
    assert "i_end" in c and "j_end" not in c


def test_a_loop_that_calls_numpy_can_be_split():
    def second_smallest_so_far(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            if i > 2:
                out[i] = np.sort(x[:i])[1]
        return out

    check(second_smallest_so_far, (sample(8),), opt=1)


def test_vectors_do_not_gather_from_the_piece_that_is_not_chosen():
    def sum_of_row(table, at, rest, k):
        return np.concatenate([table[at], rest])[k].sum()

    table, at, rest = sample(50), np.arange(40).reshape(1, 40), np.broadcast_to(sample(40), (2, 40))
    far = np.broadcast_to(sample(40), (10**9, 40))
    jitted = check(sum_of_row, (table, at, rest, 0), (table, at, rest, 2))
    assert jitted(table, at, far, 10**9) == far[0].sum()


def test_a_temporary_does_not_live_in_a_row_that_is_chosen_later():
    def into_row(x, at):
        out = np.zeros((3, len(x)))
        out[0, 0] = 1
        sums = np.cumsum(x[::-1]) + out[0, 0]
        for i in range(len(x)):
            out[int(at[i]) % 3, i] = sums[i] * 2
        return out

    check(into_row, (np.arange(10.0), np.arange(10)), opt=1)


def test_tiles_do_not_gather_ahead_of_the_check():
    def automaton(state, update, table):
        for _ in range(16):
            update[:-1] = table[state[1:]]
            state += update

    states = (np.where(np.arange(1000) == k, 10**12, 0) for k in range(40))
    with compiling_for(replace(current_machine(), l2_bytes=1024)):
        check(automaton, *((state, np.zeros(1000, int), np.arange(4)) for state in states))


def test_the_first_error_in_the_users_order_is_raised():
    def by_columns(x, out):
        for j in range(x.shape[1]):
            for i in range(x.shape[0]):
                if x[i, j] == 1:
                    raise ValueError
                if x[i, j] == 2:
                    raise KeyError
                out[i, j] = x[i, j]

    x = np.zeros((6, 6))
    x[0, 5], x[5, 0] = 1, 2
    check(by_columns, (x, np.zeros((6, 6))))


def test_a_custom_operation_sees_only_the_users_operands():
    divide = polyjit.custom_op("x / y", np.floor_divide)

    def quotients(a, b, divisors, out):
        for i in range(len(out)):
            if divisors[i] != 0:
                out[i] = divide(a[0, i], divisors[i])
        return divide(a[:, :, None], b).sum(axis=1)

    a, b = sample((7, 5), int, low=1), sample((5, 7), int, low=1)
    check(quotients, (a, b, np.arange(5) % 2, np.zeros(5, int)))


def test_a_loop_is_cut_rightly_at_the_ends_of_the_integers():
    def up_to(x, limit, data):
        out, at = np.zeros((3, len(x))), np.arange(len(x))
        last = int(data[0])
        for i in range(len(x)):
            if i <= limit:
                out[0, i] = x[i]
            if i - 2 > last:
                out[1, i] = x[i]
            if i == limit:
                out[2, i] = x[i]
        return out, at > limit, at + limit < last

    limits = 4, 2**63 - 1, -(2**63)
    check(up_to, *((sample(12), limit, np.array([last])) for limit in limits for last in limits))


def test_edges_that_share_a_loop_are_tiled_in_time():
    def diffuse(u, new, steps):
        for _ in range(steps):
            new[1:-1] = (u[:-2] + u[2:]) % 101
            new[0] = u[0] * 3
            new[-1] = u[-1] + 1
            u[:] = new

    args = sample((200, 21), np.int64), np.zeros((200, 21), np.int64), 37
    with compiling_for(replace(current_machine(), l2_bytes=4096)):
        assert "wavefront" in code(check(diffuse, args).inspect(*args))
