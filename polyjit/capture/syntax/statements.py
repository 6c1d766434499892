"""Runs Python statements, and calls to functions whose syntax tree we have.

A jump may depend on data, so it is no exception here. It sets flags among the frame's variables, which merge at
the end of a branch like any others, and the statements after it run under the condition that it did not happen.
"""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType

from polyjit.capture.containers import promotion
from polyjit.capture.flow import branches, recursion, subscripts
from polyjit.capture.flow.deferred import Callee, resolve
from polyjit.capture.state import HALTED, LEAVING, RESULT, RETURNED, RUNNING, OverBudget
from polyjit.capture.syntax import (
    analysis,
    contexts,
    folds,
    generators,
    handlers,
    idioms,
    inspection,
    library,
    loops,
    patterns,
    raising,
)
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.source import Definition
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.foreign import Super
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.errors import Position, Unsupported, note_statement
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer

Defaults = Callable[[int | str, str], Value]


class Interpreter(BlockRunner):
    def call(
        self, definition: Definition, default: Defaults, args: tuple[Value, ...], kwargs: dict[str, Value]
    ) -> Value:
        """Call a function that was defined in this frame. The result may be deferred."""
        signature = analysis.signature(definition.args)
        bound, arguments = signature.bind(*args, **kwargs).arguments, {}
        for name, parameter in signature.parameters.items():
            if name in bound:
                arguments[name] = bound[name]
            elif parameter.default is parameter.empty:
                arguments[name] = () if parameter.kind is parameter.VAR_POSITIONAL else {}
            else:
                arguments[name] = default(parameter.default, name)
        return recursion.call(definition, self.frame, arguments, partial(self._run_body, definition))

    def _run_body(self, definition: Definition, arguments: dict[str, Value]) -> Value:
        callee = Interpreter(self.frame.child(analysis.local_names(definition)))
        callee.frame.function, callee.frame.called_at = getattr(definition, "name", "<lambda>"), tracer().where[1]
        for name, value in arguments.items():
            callee.store(name, value)
        callee.frame.variables.update(RUNNING)
        if isinstance(definition, ast.FunctionDef) and analysis.is_generator(definition):
            callee.at_yield, self.frame.state.at_yield = self.frame.state.at_yield, None
            if not callee.at_yield:
                return generators.from_function(callee, definition)
        with callee.frame.running():
            callee.run(analysis.body_of(definition))
        return callee.frame.variables[RESULT]

    def on_Call(self, node: ast.Call) -> Value:
        function = self.evaluate(node.func)
        if function is super:
            return Super(*(self._items(node.args) or self._own_class_and_instance()))
        if folds.lists_items(function, node):
            return folds.list_items(self, function, node)
        if folds.consumes(function, node):
            return folds.call(self, function, node)
        if folds.fills_container(function, node):
            return folds.fill_container(self, function, node)
        if idioms.may_be_one(function, node):
            return idioms.call(self, function, node)
        result = self.apply(function, node)
        return promotion.made(result) if promotion.gives_new_container(function) else result

    def on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
        return folds.comprehension(self, node)

    on_SetComp = on_DictComp = on_ListComp

    def on_GeneratorExp(self, node: ast.GeneratorExp) -> Iterator[Value]:
        return generators.from_expression(self, node)

    def _own_class_and_instance(self) -> list[Value]:
        first_parameter = next(iter(self.frame.state.frames[-1].variables.values()))
        return [self.frame.load("__class__"), first_parameter]

    def run(self, block: list[ast.stmt]) -> None:
        for k, statement in enumerate(block):
            rest = block[k + 1 :]
            try:
                if isinstance(statement, ast.If):
                    # Where one side always jumps, the rest of the block belongs to the other.
                    if rest and analysis.always_jumps(statement.body):
                        return self._branch(statement, statement.body, statement.orelse + rest)
                    if rest and analysis.always_jumps(statement.orelse):
                        return self._branch(statement, statement.body + rest, statement.orelse)
                    self.visit(statement)
                else:
                    tracer().where = (self.frame.file, statement.lineno)
                    branches.decide(self.frame, analysis.read_names(statement), partial(self.visit, statement))
            except (Exception, OverBudget) as error:
                note_statement(error, Position(self.frame.file, statement.lineno, statement.col_offset))
                raise
            if (halted := self.frame.flag(HALTED)) is not False:
                return branches.unless(self.frame, halted, partial(self.run, rest)) if rest else None
        return None

    def _branch(self, node: ast.If, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        tracer().where = (self.frame.file, node.lineno)
        only_raises = len(then) == 1 and isinstance(then[0], ast.Raise)
        if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And) and not (otherwise or only_raises):
            return self._nest(node.test.values, then)
        condition = self.condition(node.test)
        if isinstance(condition, PyBool) and isinstance(then[0], ast.Raise):
            raising.raise_if(self, condition, then[0])
            self.run(otherwise)
        else:
            branches.choose(self.frame, condition, partial(self.run, then), partial(self.run, otherwise))
        return None

    def _nest(self, tests: list[ast.expr], block: list[ast.stmt]) -> None:
        """`if a and b` as one `if` inside another, so that each test keeps its own form."""
        inner = partial(self._nest, tests[1:], block) if tests[1:] else partial(self.run, block)
        branches.choose(self.frame, self.condition(tests[0]), inner)

    def on_If(self, node: ast.If) -> None:
        self._branch(node, node.body, node.orelse)

    def on_Match(self, node: ast.Match) -> None:
        self._match(self.evaluate(node.subject), node.cases)

    def _match(self, subject: Value, cases: list[ast.match_case]) -> None:
        if cases:
            case, *rest = cases
            fits = patterns.matches(self, case.pattern, subject)
            if case.guard is not None:
                fits = branches.both(self.frame, fits, partial(self.condition, case.guard))
            branches.choose(self.frame, fits, partial(self.run, case.body), partial(self._match, subject, rest))

    def on_For(self, node: ast.For) -> None:
        loops.run_for(self, node)

    def on_While(self, node: ast.While) -> None:
        loops.run_while(self, node)

    def on_Try(self, node: ast.Try) -> None:
        handlers.run_try(self, node)

    def on_Return(self, node: ast.Return) -> None:
        if self.cleanups and self.cleanups[0] < len(tracer().scopes):
            raise Unsupported(
                "a `return` that depends on data passes through `finally`; assign the value, and return after the `try`"
            )
        value = None if node.value is None else self.visit(node.value)
        self.frame.variables.update({HALTED: True, LEAVING: True, RETURNED: True, RESULT: value})

    def on_Break(self, node: ast.Break) -> None:
        self.frame.variables.update({HALTED: True, LEAVING: True})

    def on_Continue(self, node: ast.Continue) -> None:
        self.frame.variables[HALTED] = True

    def on_Raise(self, node: ast.Raise) -> None:
        raising.run_raise(self, node)

    def on_Assert(self, node: ast.Assert) -> None:
        raising.run_assert(self, node)

    def on_Yield(self, node: ast.Yield) -> None:
        assert self.at_yield, "other generators are run by `generators`"
        self.at_yield(None if node.value is None else self.evaluate(node.value))

    def on_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def on_Pass(self, node: ast.stmt) -> None:
        pass

    on_Nonlocal = on_Pass

    def on_Global(self, node: ast.Global) -> None:
        if any(map(self.frame.owner, node.names)):
            raise Unsupported("a global has the name of a variable of an enclosing function; rename one of them")

    def on_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, package = admission().module(alias.name), alias.name.partition(".")[0]
            self.store(alias.asname or package, module if alias.asname else admission().module(package))

    def on_ImportFrom(self, node: ast.ImportFrom) -> None:
        package = str(self.frame.outside("__package__") or "") if node.level else None
        name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            module = admission().module(name, alias.name)
            self.store(alias.asname or alias.name, inspection.attribute(module, alias.name))

    def on_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.visit(node.value))

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        update = partial(self.updated, node.op)
        match node.target:
            case ast.Name(name):
                self.store(name, update(resolve(self.frame.load(name)), self.evaluate(node.value)))
            case ast.Subscript(container, index):

                def update_item(items: Value) -> None:
                    key = self.evaluate(index)
                    old = resolve(subscripts.item(items, key, node))
                    subscripts.set_item(items, key, update(old, self.evaluate(node.value)))

                self.write_to(container, update_item)
            case ast.Attribute(attr=name):
                owner = self.evaluate(node.target.value)
                self.set_attribute(owner, name, update(inspection.attribute(owner, name), self.evaluate(node.value)))

    def on_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                subscripts.delete_item(self.evaluate(target.value), self.evaluate(target.slice))
            elif isinstance(target, ast.Attribute):
                inspection.delete_attribute(self.evaluate(target.value), target.attr)
            elif isinstance(target, ast.Name) and target.id in self.frame.variables:
                del self.frame.variables[target.id]
            else:
                raise Unsupported("this form of `del` is not supported")

    def on_With(self, node: ast.With) -> None:
        contexts.run_with(self, node)

    def on_Lambda(self, node: Definition) -> Closure:
        defaults: dict[int | str, Value] = dict(enumerate(map(self.evaluate, node.args.defaults)))
        for arg, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True):
            if default is not None:
                defaults[arg.arg] = self.evaluate(default)
        return Closure(self, node, defaults)

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.evaluate(decorator) for decorator in node.decorator_list]
        function: Value = self.on_Lambda(node)
        for decorator in reversed(decorators):
            function = library.call(decorator, function)
        self.store(node.name, function)


class Closure(Callee, StandIn):
    """A function that was defined during capture."""

    _type = FunctionType

    def __init__(self, interpreter: Interpreter, definition: Definition, defaults: dict[int | str, Value]) -> None:
        self._interpreter, self._definition, self._defaults = interpreter, definition, defaults

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        return self._interpreter.call(self._definition, lambda key, _: self._defaults[key], args, kwargs)

    def _held(self) -> list[Value]:
        return [self._interpreter.frame, self._defaults]
