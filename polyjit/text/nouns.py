"""What to call a value that the user did not name, in the C and in reports."""

from polyjit.ir.expr import Buffer
from polyjit.ir.graph import Node

_REDUCTIONS = {
    "add": "sum",
    "multiply": "product",
    "maximum": "max",
    "minimum": "min",
    "bitwise_or": "any",
    "bitwise_and": "all",
    "bitwise_xor": "parity",
}
_FUNCTIONS = {
    "add": "total",
    "subtract": "difference",
    "multiply": "product",
    "divide": "quotient",
    "floor_divide": "quotient",
    "remainder": "remainder",
    "negative": "negated",
    "absolute": "magnitude",
    "maximum": "larger",
    "minimum": "smaller",
    "sqrt": "root",
    "power": "power",
    "exp": "exponential",
    "log": "logarithm",
    "sin": "sine",
    "cos": "cosine",
    "where": "chosen",
}


def result_of(function: str) -> str:
    return _FUNCTIONS.get(function, "t")


def noun(node: Node) -> str:
    if node.op == "reduce":
        return _REDUCTIONS[node.function]
    if node.op == "scan":
        return f"running_{_REDUCTIONS.get(node.function, 'value')}"
    if node.op == "lookup":
        return {"pack": "words", "count_bits": "counts"}.get(node.function, "positions")
    if node.op == "mutable":
        return "array"
    if node.function == "cast" and node.args[0].op == "reduce":  # a wide sum, rounded
        return "total"
    if node.function == "copy" or node.op == "view":
        return f"{_viewed(node.args[0]).origin.name or 't'}_{'copy' if node.shape else 'value'}"
    return result_of(node.function)


def _viewed(node: Node) -> Node:
    return _viewed(node.args[0]) if node.op == "view" else node


def label(buffer: Buffer) -> str:
    """Memory that several values take turns with is not called after the last of them, unless the user named that."""
    is_shared = buffer.overlaid and buffer.role == "temporary" and buffer.name in _FUNCTIONS.values()
    return "work" if is_shared else buffer.name
