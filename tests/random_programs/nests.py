"""A grammar of loop nests. It tracks which size each index and each axis has, so that most accesses are in range."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Index:
    name: str
    size: str  # n, m or k
    below: int = 0  # how far it stays from each end
    above: int = 0


@dataclass(frozen=True)
class Span:
    """One axis of a statement on slices."""

    size: str
    slices: tuple[str, ...]  # all of one length


Form = tuple[Span, ...]


def whole(size: str) -> Span:
    return Span(size, (":", ":", ":", "::-1"))


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Nest:
    """Writes one loop over `arrays`, which maps names to axes. The `scalars` are carried through it."""

    def __init__(self, rng: Random, arrays: dict[str, str], scalars: list[str], dtype: str) -> None:
        self.rng, self.arrays, self.dtype = rng, arrays, dtype
        self.indices: list[Index] = []
        self.locals: dict[str, Form] = dict.fromkeys(scalars, ())
        self.favourite = rng.choice(list(arrays))  # most dependences come from one array
        self.slices = rng.choice([0, 0, 0.3, 0.8])  # the share of statements on slices
        self.statements = rng.randint(2, 7)  # how many more there is room for
        self.depth = rng.choice([1, 2, 2, 3])
        self.is_tame = rng.random() < 0.5  # an index picks its own element or row, so loops are often parallel
        self._numbers = itertools.count()

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        indices, names = list(self.indices), dict(self.locals)
        yield
        self.indices, self.locals = indices, names

    # Statements

    def loop(self) -> list[str]:
        with self.scope():
            return [self.header(), *self.block()]

    def block(self) -> list[str]:
        with self.scope():
            lines = self.statement()
            while self.statements > 0 and self.rng.random() < (0.7 if len(self.indices) == self.depth else 0.4):
                lines += self.statement()
        return indented(lines)

    def statement(self) -> list[str]:
        rng, depth = self.rng, len(self.indices)
        if depth < self.depth and self.statements > 0 and rng.random() < (0.75 - self.slices / 2) / depth:
            return self.loop() if rng.random() < 0.7 else self.reduction()
        self.statements -= 1
        return rng.choices([self.store, self.carry, self.local], [7, 2.5, 1.5])[0]()

    def header(self) -> str:
        rng, name = self.rng, "ijlqr"[len(self.indices)]
        sizes = self.arrays[self.favourite] * 3 + "".join(self.arrays.values()) + "k"
        unused = [size for size in sizes[:-1] if not self._index(size)]
        size = rng.choice(unused if self.is_tame and unused else sizes)
        if rng.random() < 0.08:
            return self._iteration(name)
        below, above = rng.choice([(0, 0), (0, 0), (0, 0), (1, 0), (0, 1), (1, 1), (1, 1), (2, 1)])
        start, stop = str(below), f"{size} - {above}" if above else size
        if (outer := self._index(size)) and rng.random() < 0.55:
            i = outer.name
            if rng.random() < 0.5:
                start, below = rng.choice([(i, outer.below), (f"{i} + 1", outer.below + 1), (f"max({i} - 2, 0)", 0)])
            else:
                stop, above = rng.choice([(i, outer.above + 1), (f"{i} + 1", outer.above), (f"{size} - {i}", 0)])
        elif rng.random() < 0.1:
            stop = rng.choice([f"min({stop}, {rng.choice('13')})", f"({stop}) // 2", f"min({stop}, p + 2)"])
        self.indices.append(Index(name, size, below, above))
        forwards = f"range({stop})" if start == "0" else f"range({start}, {stop})"
        others = [f"range({start}, {stop}, {rng.choice('223')})", f"reversed({forwards})"]
        others += [f"range({stop} - 1, {start} - 1, -{rng.choice('112')})"]
        return f"for {name} in {forwards if rng.random() < 0.75 else rng.choice(others)}:"

    def _iteration(self, name: str) -> str:
        first = self.rng.choice(list(self.arrays))
        size = self.arrays[first][0]
        second = self.rng.choice([array for array, axes in self.arrays.items() if axes[0] == size])
        items = {self.fresh("item"): array for array in (first, second)[: self.rng.randint(1, 2)]}
        self.locals |= {item: tuple(map(whole, self.arrays[array][1:])) for item, array in items.items()}
        self.indices.append(Index(name, size))
        source = f"zip({first}, {second})" if len(items) > 1 else first
        return f"for {name}, ({', '.join(items)}) in enumerate({source}):"

    def store(self) -> list[str]:
        array = self._array()
        form = self._form(self.arrays[array])
        target = self._subscript(array, form, plain=0.85)
        update = self.rng.choice(["=", "=", "=", "+=", "+=", "-=", "= {} +"]).format(target)
        return [f"{target} {update} {self.value(form)}"]

    def carry(self) -> list[str]:
        if not self.locals:
            return self.store()
        name = self.rng.choice(list(self.locals))
        form = self.locals[name]
        updates = ["{0} += {1}"] * 3 + [
            "{0} -= {1}",
            "{0} = {0} + {1}",
            "{0} = {1} - {0}",
            "{0} = np.maximum({0}, {1})",
        ]
        updates += ["{0}[...] = {1}"] if form else ["{0} = {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})"]
        return [self.rng.choice(updates).format(name, self.value(form))]

    def local(self) -> list[str]:
        name, form = self.fresh("u"), self._form(self.arrays[self._array()])
        line = f"{name} = {self.value(form)}"
        self.locals[name] = form
        return [line, *self.store()]

    def reduction(self) -> list[str]:
        rng, name = self.rng, self.fresh("total")
        start = rng.choice([f"np.{self.dtype}(0)", self.access(())])
        with self.scope():
            header = self.header()
            update = rng.choice(["{0} += {1}"] * 3 + ["{0} -= {1}", "{0} = max({0}, {1})"])
            body = update.format(name, self.value(()))
        self.locals[name] = ()
        target = self._subscript(self._array(), (), plain=0.9)
        return [f"{name} = {start}", header, f"    {body}", f"{target} {rng.choice(['=', '+='])} {name}"]

    # Expressions

    def value(self, form: Form, depth: int = 0) -> str:
        """Always of the arrays' type, so that a carried variable keeps its own."""
        rng = self.rng
        if rng.random() < (0.2, 0.65, 1)[depth]:
            fitting = [name for name, own in self.locals.items() if own == form]
            return rng.choice(fitting) if fitting and rng.random() < 0.4 else self.access(form)
        left, right = self.value(form, depth + 1), self.value(form[rng.choice([0, 0, 1, 2]) :], depth + 1)
        is_float = self.dtype.startswith("float")
        constant = rng.choice(["* 0.5", "/ 4", "* s", "+ 1"] if is_float else ["// 2", "% 7", "* 3", "^ 5", "+ p"])
        bend = rng.choice(["abs", "np.tanh"]) if is_float else "abs"
        choices = [f"({left} + {right})", f"({left} - {right})", f"({left} * {right})", f"({left} {constant})"]
        choices += [f"np.minimum({left}, {right})", f"{bend}({left})", f"({left} + {rng.choice(self.indices).name})"]
        (choice,) = rng.choices([*choices, None], [5, 3, 2.5, 2, 1, 1, 0.7, 0.5 + 3 * self.slices])
        return choice or f"({left} - {self._folded()})"

    def _folded(self) -> str:
        form = (self._span(self.rng.choice(self.arrays[self._array()])),)
        left, right = self.access(form), self.access(form)
        return self.rng.choice([f"{left} @ {right}", f"np.dot({left}, {right})", f"{left}.sum(dtype=np.{self.dtype})"])

    def access(self, form: Form) -> str:
        for array in [self._array() for _ in range(4)] + list(self.arrays):
            if self._places(array, form):
                return self._subscript(array, form, plain=0.55)
        return self.access(form[1:])

    def _array(self) -> str:
        return self.favourite if self.rng.random() < 0.4 else self.rng.choice(list(self.arrays))

    def _places(self, array: str, form: Form) -> list[tuple[int, ...]]:
        axes = self.arrays[array]
        every = itertools.combinations(range(len(axes)), len(form))
        return [places for places in every if [axes[place] for place in places] == [span.size for span in form]]

    def _subscript(self, array: str, form: Form, plain: float) -> str:
        spans = dict(zip(self.rng.choice(self._places(array, form)), form, strict=True))
        items = [
            self.rng.choice(spans[place].slices) if place in spans else self.position(size, plain)
            for place, size in enumerate(self.arrays[array])
        ]
        return f"{array}[{', '.join(items)}]"

    def position(self, size: str, plain: float) -> str:
        rng, index = self.rng, self._index(size)
        if index is None:
            other = rng.choice(self.indices).name
            return rng.choice(["0", "0", "-1", "1", f"{other} % {size}", f"{other} % 2"])
        i = index.name
        if self.is_tame or rng.random() < plain:
            return i
        near = [f"{i} - {step + 1}" for step in range(index.below)] + [
            f"{i} + {step + 1}" for step in range(index.above)
        ]
        far = [
            f"{i} - 1",
            f"{size} - 1 - {i}",
            f"-1 - {i}",
            f"{i} // 2",
            f"({i} + 1) % {size}",
            f"max({i} - 1, 0)",
            "0",
        ]
        return rng.choice(near if near and rng.random() < 0.8 else far)

    def _index(self, size: str) -> Index | None:
        return self.rng.choice([index for index in self.indices if index.size == size] or [None])

    def _form(self, axes: str) -> Form:
        if self.rng.random() >= self.slices:
            return ()
        free = [size for size in axes if not self._index(size) or self.rng.random() < 0.4]
        return tuple(map(self._span, free or axes[-1]))

    def _span(self, size: str) -> Span:
        if (index := self._index(size)) and self.rng.random() < 0.75:
            i = index.name
            clamped = [(f"-{i}:",), (f"{i}::-1",), (f"{i} - 2:{i} + 1",), (f"max({i} - 2, 0):{i} + 2",)]
            choices = [(f":{i}",), (f":{i}", f"{size} - {i}:"), (f":{i} + 1",), (f"{i}:",), (f"{i}:", f":{size} - {i}")]
            return Span(
                size, self.rng.choice([*choices, (f"{i} + 1:",), (f"{i}:{i} + 3",), (f"{i} % 2::2",), *clamped])
            )
        return self.rng.choice([whole(size), whole(size), Span(size, ("1:", ":-1")), Span(size, ("1:-1", "2:", ":-2"))])


class BranchingNest(Nest):
    """Adds `if`, `while`, ways out of a loop, and indices and bounds that come from data."""

    may_return = False

    def statement(self) -> list[str]:
        if self.statements <= 0 or self.rng.random() < 0.55:
            return super().statement()
        self.statements -= 1
        return self.rng.choices([self.branch, self.leave, self.choice], [5, 3, 1])[0]()

    def loop(self) -> list[str]:
        if self.rng.random() < 0.75:
            lines = super().loop()
            return lines + (["else:", *self.block()] if self.indices and self.rng.random() < 0.08 else [])
        name, size = self.fresh("w"), self.rng.choice(self.arrays[self.favourite])
        with self.scope():
            self.indices.append(Index(name, size))
            test = f"{name} < {size} - 1" + (f" and {self.condition()}" if self.rng.random() < 0.5 else "")
            return [f"{name} = -1", f"while {test}:", f"    {name} += 1", *self.block()]

    def header(self) -> str:
        if not self._index("n") or self.rng.random() < 0.85:
            return super().header()
        name, bound = "ijlqr"[len(self.indices)], f"abs(rows[{self.position('n', 1)}])"
        self.indices.append(Index(name, "n"))
        return f"for {name} in range({self.rng.choice([bound, f'{bound}, n', f'{bound} // 2, {bound}'])}):"

    def position(self, size: str, plain: float) -> str:
        position = super().position(size, plain)
        return f"rows[{position}]" if size == "n" and self.rng.random() < 0.1 else position

    def branch(self) -> list[str]:
        lines = [f"if {self.condition()}:", *self.block()]
        if self.rng.random() < 0.2:
            lines += [f"elif {self.condition()}:", *self.block()]
        return lines + (["else:", *self.block()] if self.rng.random() < 0.4 else [])

    def leave(self) -> list[str]:
        rng = self.rng
        if rng.random() < 0.1:
            rare = f"{self.access(())} == {self.access(())} + 12"
            return rng.choice([[f"assert not {rare}"], [f"if {rare}:", "    raise KeyError('rare')"]])
        way = rng.choice(["break", "break", "continue", "continue", *["return ..."] * self.may_return])
        lines = [f"if {self.condition()}:", *(self.block() if rng.random() < 0.3 else []), f"    {way}"]
        return lines + self.store()

    def choice(self) -> list[str]:
        name = self.fresh("u")
        test, first, second = self.condition(), self.value(()), self.value(())
        self.locals[name] = ()
        forms = [
            [f"{name} = {first} if {test} else {second}"],
            [f"{name} = {first}", f"if {test}:", f"    {name} = {second}"],
        ]
        return self.rng.choice(forms) + self.store()

    def condition(self, depth: int = 0) -> str:
        rng = self.rng
        if depth == 0 and rng.random() < 0.25:
            return f"({self.condition(1)} {rng.choice(['and', 'or', 'and not'])} {self.condition(1)})"
        compare = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        if rng.random() < 0.55:
            form = self._form(self.arrays[self.favourite])
            test = f"{self.value(form, 1)} {compare} {rng.choice(['0', '3', '6', self.access(form)])}"
            return f"({test}).{rng.choice(['any', 'all'])}()" if form else test
        index, other = rng.choice(self.indices), rng.choice(self.indices)
        left = rng.choice([index.name, index.name, f"{index.name} % 3", f"{index.name} + {other.name}"])
        right = rng.choice(["1", "p", f"{index.size} - 2", f"{index.size} // 2", other.name, f"2 * {other.name}"])
        return f"{left} {compare} {right}"
