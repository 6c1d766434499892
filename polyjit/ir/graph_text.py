"""The array graph as text."""

from collections.abc import Iterable, Iterator

from polyjit.ir.graph import Graph, Node
from polyjit.ir.names import Names
from polyjit.ir.sizes import Shape, python_text


def graph_text(graph: Graph) -> str:
    names = Names()

    def name(node: Node) -> str:
        return repr(node.value) if node.op == "const" else names.get(node, node.origin.name or "t")

    def listed(nodes: Iterable[Node]) -> str:
        return ", ".join(map(name, nodes))

    def sizes(values: Shape) -> str:
        return ", ".join(python_text(value, lambda s: names.get(s, s.name)) for value in values)

    def typed(node: Node) -> str:
        return f"{name(node)}: {node.dtype}[{sizes(node.shape)}]"

    def operation(node: Node) -> str:
        parts = [
            node.function if node.op == "map" else f"{node.op} {node.function}".strip(),
            listed(node.args),
        ]
        if node.symbol:
            parts.append(f"as {names.get(node.symbol, node.symbol.name)}")
        if node.index:
            parts.append(f"at [{sizes(node.index)}]")
        if node.axes:
            parts.append(f"over {list(node.axes)}")
        if node.routine:
            parts.insert(1, node.routine.name)
        if node.failure:
            parts.append(f"else {node.failure.error.__name__}")
        if node.op == "result":
            parts.append(f"#{node.value}")
        return " ".join(filter(None, parts))

    def block(nodes: Iterable[Node], indent: str) -> Iterator[str]:
        for node in nodes:
            if node.op in ("check", "bind"):
                yield indent + operation(node)
            elif node.op != "const":
                has_results = node.regions or node.op == "invoke"
                yield f"{indent}{name(node) if has_results else typed(node)} = {operation(node)}"
            for region in node.regions:
                yield f"{indent}  ({', '.join(map(typed, region.params))}):"
                yield from block(region.nodes, indent + "    ")
                ending = f" while {name(region.proceed)}" if region.proceed else ""
                yield f"{indent}    yield {listed(region.yields)}{ending}"

    lines = [f"{graph.name}({', '.join(map(typed, graph.inputs))}):", *block(graph.nodes, "  ")]
    if graph.updates:
        lines.append(f"  update {listed(graph.updates)}")
    return "\n".join([*lines, f"  return {listed(graph.outputs)}"])
