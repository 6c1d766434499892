"""When `pj_team.h` uses threads, on a simulated machine whose second thread starts late."""

import ctypes

import pytest

from polyjit.runtime import compiler, loader, toolchain

# The members of a region run one after the other here, each by its own clock, and it ends with the latest of them.
SIMULATION = """
#undef _OPENMP
#define _OPENMP 1
#define omp_get_num_threads get_members
#define omp_get_thread_num get_member
#define omp_get_wtime get_time
#include "pj_team.h"

static int members, member;
static double now;
int get_members(void) { return members; }
int get_member(void) { return member; }
double get_time(void) { return now; }

double loop(int64_t parts, double part_seconds, double lateness, int *runs) {
  double start = now;
  for (pj_team team = {.parts = parts, .threads = 2}; pj_next_round(&team);) {
    double began = now, end = now;
    for (members = team.size, member = 0; member < members; member++) {
      now = began + member * lateness;
      for (int64_t part = pj_first_part(&team); part < parts; part = pj_next_part(&team))
        now += part_seconds, runs[part]++;
      end = now > end ? now : end;
    }
    now = end;
  }
  return now - start;
}
"""


@pytest.fixture(scope="module")
def binary():
    tools = toolchain.find()
    return compiler.build(tools.command, tools.flags, SIMULATION)


@pytest.fixture
def loop(binary):
    """Runs a loop so many times, and gives its time over that on one thread."""
    function = loader.load(ctypes.CDLL, binary).loop
    function.restype = ctypes.c_double

    def run(times, part_seconds, lateness, parts=2):
        runs = (ctypes.c_int * parts)()
        args = ctypes.c_int64(parts), ctypes.c_double(part_seconds), ctypes.c_double(lateness), runs
        seconds = sum(function(*args) for _ in range(times))
        assert list(runs) == [times] * parts
        return seconds / (times * parts * part_seconds)

    return run


@pytest.mark.parametrize("lateness", [50e-6, 4e-3])
@pytest.mark.parametrize("parts", [2, 3])
def test_threads_that_are_always_late_cost_a_tenth(loop, lateness, parts):
    assert 1 < loop(20_000, 10e-6, lateness, parts) < 1.1


def test_one_delay_on_a_quiet_machine_is_forgiven(loop):
    loop(1000, 10e-6, 0)
    loop(1, 10e-6, 4e-3)
    assert loop(1000, 10e-6, 0) == pytest.approx(0.5)


def test_the_threads_come_back_even_after_a_process_was_stopped(loop):
    loop(1, 10e-6, 60)
    assert loop(10_000, 10e-6, 0) == pytest.approx(1)
    loop(3000, 10e-6, 0)
    assert loop(1000, 10e-6, 0) == pytest.approx(0.5)


def test_a_long_loop_gets_its_threads_back_before_it_ends(loop):
    loop(1, 10e-6, 4e-3)
    assert loop(1, 1, 0, parts=3) == pytest.approx(2 / 3)
