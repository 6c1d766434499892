"""All that a call lets its caller observe."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tests.random_programs.inputs import Call, arguments
from tests.random_programs.program import Program
from tests.random_programs.transcript import Stop, recording
from tests.watched import written_pages


@dataclass(frozen=True)
class Outcome:
    error: Exception | None = None
    values: dict[str, object] = field(default_factory=dict)  # the results, then the arguments' buffers
    forms: dict[str, str] = field(default_factory=dict)  # of each result: type, dtype, shape, what it views
    written: dict[str, set[int]] = field(default_factory=dict)  # the pages of each watched buffer


def observe(function: Callable, program: Program, call: Call) -> Outcome:
    args, buffers = arguments(program.used, call)
    with recording() as transcript, np.errstate(all="ignore"):
        try:
            returned = function(*args)
        except Exception as error:
            if isinstance(error, Stop):
                transcript.add(*error.args)
            return Outcome(error, transcript.numbers, {"the output": transcript.text.getvalue()})
    results = dict(zip(program.results, returned if len(program.results) > 1 else [returned], strict=False))
    forms = {name: _form(value, buffers) for name, value in results.items()}
    named = {f"buffer {i}": buffer for i, buffer in enumerate(buffers)}
    written = {name: pages for name, buffer in named.items() if (pages := written_pages(buffer)) is not None}
    forms["the output"] = transcript.text.getvalue()
    return Outcome(None, results | named | transcript.numbers, forms, written)


def _form(value: object, buffers: list[np.ndarray]) -> str:
    if isinstance(value, tuple | list):
        return f"{type(value)} of {[_form(item, buffers) for item in value]}"
    if not isinstance(value, np.ndarray):
        return str(type(value))
    text = f"{type(value)} of {value.dtype.type} as {value.dtype.str}, {value.shape}"
    for i, buffer in enumerate(buffers):
        if np.may_share_memory(value, buffer):
            strides = [stride for stride, size in zip(value.strides, value.shape, strict=True) if size > 1]
            text += f" in buffer {i} at {value.ctypes.data - buffer.ctypes.data}, strides {strides}"
    return text
