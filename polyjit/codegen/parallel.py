"""The C that runs the parts of a threaded loop."""

from __future__ import annotations

from collections.abc import Iterator

from polyjit.codegen.lines import indented


def run_parts(call: str, part: str, parts: str, threads: str, *, fails: bool, polls: bool) -> Iterator[str]:
    """`call` runs the part whose number is in the variable `part`. A single part needs no parallel region."""
    step = [f"if (pj_begin_part(arena, {part}))", f"  {call};"] if fails else [f"{call};"]
    head = f"for (int64_t {part} = pj_first_part(&team); {part} < {parts}; {part} = pj_next_part(&team))"
    each_thread = [head, *indented(step)]
    if polls:  # the calling thread must go on polling until the others have finished
        each_thread = ["{", *indented([*each_thread, "pj_join(arena, &team);"]), "}"]
    rounds = f"for (pj_team team = {{.parts = {parts}, .threads = {threads}}}; pj_next_round(&team);) {{"
    region = [rounds, *indented(["#pragma omp parallel num_threads(team.size)", *each_thread]), "}"]
    yield from (f"if ({parts} == 1) {{", f"  int64_t {part} = 0;", f"  {call};", "} else {", *indented(region), "}")
    if fails:
        yield from ("if (arena->failed)", "  return arena->failed;")
