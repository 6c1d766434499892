"""The loop tree as text, in a form that reads like Python.

    kernel:
      for i in range(n):  # parallel
        sum: float64 = 0.0
        for j in range(m):  # reduction
          sum += x[i, j]

A name is free again after its block, so that a change in one place does not rename what follows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from polyjit.ir import expr, masked, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.names import Names
from polyjit.ir.sizes import OPERANDS, Size, Symbol
from polyjit.ir.tree import Assign, Block, Call, Check, Declare, For, If, Kernel, Let, Procedure, Statement

COMPARISON, BITWISE, SUM, PRODUCT, UNARY, PRIMARY = range(6)  # how tightly an expression binds
_INFIX = {
    "add": ("+", SUM), "subtract": ("-", SUM), "multiply": ("*", PRODUCT), "divide": ("/", PRODUCT),
    "floor_divide": ("//", PRODUCT), "remainder": ("%", PRODUCT), "equal": ("==", COMPARISON),
    "not_equal": ("!=", COMPARISON), "less": ("<", COMPARISON), "less_equal": ("<=", COMPARISON),
    "greater": (">", COMPARISON), "greater_equal": (">=", COMPARISON), "bitwise_and": ("&", BITWISE),
    "bitwise_or": ("|", BITWISE), "bitwise_xor": ("^", BITWISE), "left_shift": ("<<", BITWISE),
    "right_shift": (">>", BITWISE),
}  # fmt: skip
INDENT = "  "


def tree_text(procedure: Procedure) -> str:
    return "\n".join(_Printer().procedure(procedure))


class _Printer:
    def __init__(self) -> None:
        self._names = Names()
        self._shared: dict[Expr, str] = {}  # the parts that the current statement uses twice

    def procedure(self, procedure: Procedure) -> Iterator[str]:
        inputs, outputs = (", ".join(map(self._typed, part)) for part in (procedure.inputs, procedure.outputs))
        yield f"def {procedure.name}({inputs}){f' -> ({outputs})' * bool(outputs)}:"
        yield from self._block(procedure.body)

    def _name(self, thing: Buffer | Symbol) -> str:
        return self._names.get(thing, thing.name)

    def _typed(self, buffer: Buffer) -> str:
        shape = ", ".join(map(self._size, buffer.shape))
        return f"{self._name(buffer)}: {buffer.dtype}{f'[{shape}]' * bool(shape)}"

    def _size(self, value: Size, operands: tuple[Expr, ...] = ()) -> str:
        data = dict(zip(OPERANDS, operands, strict=False))
        return sizes.python_text(value, lambda s: self._operand(data[s], PRIMARY) if s in data else self._name(s))

    def _block(self, block: Block) -> list[str]:
        lines = [INDENT + line for statement in block for line in self._statement(statement)]
        for statement in block:
            if isinstance(statement, Let):
                self._names.release(statement.symbol)
            elif isinstance(statement, Declare) and statement.buffer.role != "output":
                self._names.release(statement.buffer)
        return lines or [INDENT + "pass"]

    def _statement(self, statement: Statement) -> Iterator[str]:
        yield from self._definitions(tree.reads(statement))
        head = self._head(statement)
        for part in self._shared:
            self._names.release(part)
        self._shared = {}
        yield head
        if isinstance(statement, Kernel) and statement.is_repeated:
            return
        for k, block in enumerate(tree.blocks(statement)):
            if k and block:
                yield "else:"
            yield from self._block(block) if block or not k else ()
        if isinstance(statement, For):
            self._names.release(statement.var)

    def _definitions(self, roots: Iterable[Expr]) -> Iterator[str]:
        """Written out in each place, a value that is used twice at every level would take exponential room."""
        parts = expr.walk(*roots)
        uses = Counter(arg for part in parts for arg in part.args)
        for part in parts:
            if uses[part] > 1 and part.args and any(arg.args for arg in part.args):
                text = self._text(part)
                self._shared[part] = self._names.get(part, (part.origin and part.origin.name) or "t")
                yield f"with {self._shared[part]} = {text}"

    def _head(self, statement: Statement) -> str:
        match statement:
            case Assign():
                return self._assign(statement)
            case Declare(buffer, memory, fill):
                place = f" in {type(memory).__name__.lower()} {self._arguments(statement)}" if memory else ""
                return f"{self._typed(buffer)}{f' = {self._text(fill)}' if fill else ''}{place}"
            case Let(symbol, value):
                return f"{self._name(symbol)} = {self._text(value)}"
            case Check(condition, failure):
                return f"assert {self._text(condition)}, {failure.error.__name__}"
            case Call(routine, ports):
                return f"{self._name(ports[-1])} = {routine.name}({', '.join(map(self._name, ports[:-1]))})"
            case tree.Invoke(subroutine):
                return f"{subroutine.name}({self._arguments(statement)})"
            case If(condition):
                return f"if {self._text(condition)}:"
            case For():
                return self._loop(statement)
            case Kernel(is_layer=True):
                return "layer: ...  # an earlier one, on other arrays" if statement.is_repeated else "layer:"
            case Kernel():
                return "kernel: ...  # an earlier one, on other arrays" if statement.is_repeated else "kernel:"
        arguments = self._arguments(statement)
        return type(statement).__name__.lower() + f"({arguments})" * bool(arguments)

    def _arguments(self, statement: Statement) -> str:
        return ", ".join(map(self._text, tree.expressions(statement)))

    def _assign(self, assign: Assign) -> str:
        mask, value = masked.parts(assign)
        target, text = self._spelled(assign.target)[0], self._text(value)
        if assign.combine in _INFIX:
            line = f"{target} {_INFIX[assign.combine][0]}= {text}"
        else:
            line = f"{target} = {f'{assign.combine}({target}, {text})' if assign.combine else text}"
        return f"{line} only if {self._text(mask)}" if mask else line

    def _loop(self, loop: For) -> str:
        bounds = [loop.start, loop.stop, loop.step][loop.start == 0 and loop.step == 1 : 2 + (loop.step != 1)]
        values = f"range({', '.join(map(self._size, bounds))})"
        values = f"count({self._size(loop.start)})" if loop.stop == tree.FOREVER else values
        mode = f"vector of {loop.lanes}" if loop.mode == "vector" else "" if loop.mode == "plain" else loop.mode
        return f"for {self._name(loop.var)} in {values}:  # {', '.join(filter(None, [loop.kind, mode, loop.note]))}"

    def _text(self, value: Expr) -> str:
        return self._operand(value, COMPARISON)

    def _operand(self, value: Expr, level: int) -> str:
        text, binds = (self._shared[value], PRIMARY) if value in self._shared else self._spelled(value)
        return text if binds >= level else f"({text})"

    def _spelled(self, value: Expr) -> tuple[str, int]:
        op, args = value.op, value.args
        if op == "const":
            return str(value.dtype.type(value.value)), UNARY
        if op == "index":
            return self._size(value.index[0], args), PRIMARY if value.index[0].symbol else SUM
        if op == "load":
            index = ", ".join(self._size(entry, args) for entry in value.index)
            return self._name(value.buffer) + f"[{index}]" * bool(index), PRIMARY
        if op in _INFIX:
            symbol, level = _INFIX[op]
            left = self._operand(args[0], level if level >= SUM else level + 1)
            return f"{left} {symbol} {self._operand(args[1], level + 1)}", level
        if op in ("negative", "invert"):
            return f"{'-' if op == 'negative' else '~'}{self._operand(args[0], PRIMARY)}", UNARY
        texts = list(map(self._text, args))
        if op == "choose":
            return f"({texts[1]} if {self._operand(args[0], SUM)} >= 0 else {texts[2]})", PRIMARY
        special = {
            "cast": value.dtype,
            "bitcast": f"as_{value.dtype}",
            "runtime": value.value,
            "lookup": value.value,
            "fold": f"fold_{value.value}",
        }
        return f"{special.get(op, op.partition('(')[0])}({', '.join(texts)})", PRIMARY
