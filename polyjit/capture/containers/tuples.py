"""A `tuple` whose length data decides, as from `tuple(items)` or `zip(*pairs)`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from polyjit.capture.containers.columns import Records
from polyjit.capture.containers.lists import List
from polyjit.capture.containers.ordering import as_array, flag, opposite
from polyjit.capture.containers.pools import Pool
from polyjit.capture.containers.sequence import Sequence, slice_of
from polyjit.capture.flow import deferred
from polyjit.capture.state import current
from polyjit.capture.values.protocol import Results, Value
from polyjit.capture.values.reruns import rerun_or_refuse
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import Size
from polyjit.ops.core import scalars


class Tuple(Sequence):
    _type = tuple

    _fill = staticmethod(List._fill)

    @classmethod
    def _maker(cls, setting: Value) -> Callable[[], object]:
        return list

    def _result(self, results: Results) -> Term:
        return Apply(tuple, (super()._result(results),))

    def _handle_in(self, pool: Pool) -> NoReturn:
        self._refuse("a tuple whose length data decides is stored in a container; store a list")

    def __getitem__(self, key: object) -> Value:
        if not isinstance(key, slice):
            return super().__getitem__(key)
        (part := Tuple._new(current().here("slice")))._append_part(self, *slice_of(key, self._length))
        return part

    __setitem__ = __delitem__ = __iadd__ = Sequence._give_up


def transposed(rows: Sequence) -> list[Value] | None:
    """The items of `zip(*rows)`, if the rows are tuples of one length."""
    column = rows._pool.part("items")
    if not (isinstance(column, Records) and issubclass(column.form.kind, tuple)):
        return None
    if (has_rows := rows._truth()) is False:
        return []
    statement = current().nodes[-2]
    if isinstance(statement, ast.Assign) and _needs_items(statement.targets[0]):
        scalars.require(as_array(flag(has_rows)), ValueError, "not enough values to unpack")
    else:
        rerun_or_refuse(opposite(flag(has_rows)), "`zip` may be given no rows")

    def field(number: int, position: Size) -> Value:
        parts = deferred.unpack(rows._at(position))
        assert parts
        return parts[1][number]

    fields = [Tuple._new(current().here(f"field {number}")) for number in range(len(column.parts()))]
    for number, items in enumerate(fields):
        items._append_each(rows._length, partial(field, number))
    return list(fields)


def _needs_items(target: ast.expr) -> bool:
    return isinstance(target, ast.Tuple | ast.List) and not all(isinstance(part, ast.Starred) for part in target.elts)
