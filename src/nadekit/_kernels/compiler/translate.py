"""From the syntax tree of a kernel, and of all that it calls, to one LLVM module."""

import ast
import builtins
from collections.abc import Callable, Sequence
from typing import Any

from nadekit._kernels.compiler import memory
from nadekit._kernels.compiler.code import Code
from nadekit._kernels.compiler.flow import Flow
from nadekit._kernels.compiler.functions import BUILT_IN, Primitive, Subroutine
from nadekit._kernels.compiler.operators import arithmetic, compare, unary
from nadekit._kernels.compiler.sources import definition_of
from nadekit._kernels.compiler.values import (
    INT,
    ArrayType,
    CompileError,
    TupleType,
    Value,
    leaves,
    type_of,
)

ENTRY = "kernel"
_RESULT = " result"  # No Python variable has a space in its name.


def translate(function: Callable[..., Any], arguments: TupleType) -> str:
    """A module whose ENTRY takes the address of the arguments, and returns an integer."""
    module = _Module()
    code = Code(module.declarations)
    words = Value(arguments, "%words")
    result = module.call(code, Subroutine(function, True), memory.items(code, words))
    if result is not None and type_of(result) != INT:
        raise CompileError("a kernel returns an integer or nothing")
    code.block.ending = f"ret {code.convert(0 if result is None else result, INT)}"
    attributes = " ".join(module.attributes - {"alwaysinline"})
    entry = f"define i64 @{ENTRY}({_parameter(words)}) {attributes} {{\n{code.body()}\n}}"
    return "\n".join([*module.declarations.values(), *module.definitions, entry])


class _Module:
    def __init__(self) -> None:
        self.declarations, self.definitions = dict[str, str](), list[str]()
        self.attributes = set[str]()  # Of the function that was finished last.
        self._written: dict[Any, tuple[str, Any, str]] = {}

    def call(self, code: Code, callee: Subroutine, arguments: tuple[Any, ...]) -> Any:
        kind = type_of(arguments)
        if (callee, kind) not in self._written:
            self._written[callee, kind] = self._write(callee, kind)
        name, result, returned = self._written[callee, kind]
        call = (
            f"call {returned} @{name}({', '.join(map(str, leaves(code.convert(arguments, kind))))})"
        )
        if result is None:
            code.do(call)
            return None
        packed = f"{returned} {code.emit(result, call).name}"
        value = code.new_value(result)
        for place, leaf in enumerate(leaves(value)):
            code.do(f"{leaf.name} = extractvalue {packed}, {place}")
        return value

    def _write(self, callee: Subroutine, kind: TupleType) -> tuple[str, Any, str]:
        """Define a function. Return its name, its result's type, and that type in LLVM."""
        code, definition = Code(self.declarations), definition_of(callee.function)
        parameters, names = code.new_value(kind), [it.arg for it in definition.args.args]
        if len(names) != len(parameters):
            raise CompileError(f"{definition.name} takes {len(names)} arguments")
        flow = Flow(code, dict(zip(names, parameters, strict=True)))
        _Body(self, callee.function, flow).run(definition.body)
        if flow.variables is not None:
            flow.variables = {_RESULT: None}
        flow.leave(flow.returns)
        flow.join(flow.returns)
        ending = flow.variables or {}
        if _RESULT not in ending:
            raise CompileError(f"{definition.name} must always return the same type")
        result, returned = ending[_RESULT], "void"
        code.block.ending = "ret void"
        if result is not None:
            parts = leaves(code.convert(result, result := type_of(result)))
            returned, packed = "{" + ", ".join(it.type.llvm for it in parts) + "}", "poison"
            for place, part in enumerate(parts):
                packed = code.emit(result, f"insertvalue {returned} {packed}, {part}, {place}").name
            code.block.ending = f"ret {returned} {packed}"
        name = f"{definition.name}.{len(self.definitions)}"
        self.attributes = code.attributes | {"alwaysinline" if callee.is_inlined else "noinline"}
        head = f"{returned} @{name}({', '.join(map(_parameter, leaves(parameters)))})"
        attributes = " ".join(sorted(self.attributes))
        self.definitions.append(
            f"define internal {head} nounwind {attributes} {{\n{code.body()}\n}}"
        )
        return name, result, returned


def _parameter(value: Value) -> str:
    if isinstance(value.type, ArrayType | TupleType):  # LLVM may then load from it early.
        return f"ptr align 8 dereferenceable({8 * max(value.type.n_words, 1)}) {value.name}"
    return str(value)


class _Body(ast.NodeVisitor):
    """Writes one function's statements. Visiting an expression returns its value."""

    def __init__(self, module: _Module, function: Callable[..., Any], flow: Flow) -> None:
        self.module, self.function, self.flow, self.code = module, function, flow, flow.code

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.flow.variables is None:
                return
            try:
                self.visit(statement)
            except CompileError as error:
                error.add_note(f"at {self.function.__code__.co_filename}:{statement.lineno}")
                raise

    def generic_visit(self, node: ast.AST) -> None:
        raise CompileError(f"kernels cannot use `{ast.unparse(node).splitlines()[0]}`")

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        operator = type(node.op).__name__
        if isinstance(node.target, ast.Subscript):
            address = self._address(node.target)
            old = memory.item(self.code, address, 0)
            memory.store(
                self.code, address, arithmetic(self.code, operator, old, self.visit(node.value))
            )
        else:
            old = self.visit(node.target)
            self._assign(node.target, arithmetic(self.code, operator, old, self.visit(node.value)))

    def visit_If(self, node: ast.If) -> None:
        test = self.visit(node.test)
        self.flow.branch(test, lambda: self.run(node.body), lambda: self.run(node.orelse))

    def visit_While(self, node: ast.While) -> None:
        def turn() -> None:
            self.flow.branch(self.visit(node.test), lambda: None, self._exit_loop)
            self.run(node.body)

        self._loop(node, turn)

    def visit_For(self, node: ast.For) -> None:
        call, counter = node.iter, f" counter {node.lineno}"
        if not (isinstance(call, ast.Call) and self.visit(call.func) is range):
            raise CompileError("kernels loop only over a range")
        bounds = [self.visit(it) for it in call.args]
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        # A step that is not a constant must be positive.
        goes_on = "Gt" if not isinstance(step, Value) and step < 0 else "Lt"
        self.flow.variables[counter] = start

        def turn() -> None:
            index = self.flow.variables[counter]
            self.flow.branch(
                compare(self.code, goes_on, index, stop), lambda: None, self._exit_loop
            )
            self.flow.variables[counter] = arithmetic(self.code, "Add", index, step)
            self._assign(node.target, index)
            self.run(node.body)

        self._loop(node, turn, counter)

    def visit_Break(self, node: ast.Break) -> None:
        self._exit_loop()

    def visit_Continue(self, node: ast.Continue) -> None:
        self.flow.leave(self.flow.loops[-1].repeats)

    def visit_Return(self, node: ast.Return) -> None:
        self.flow.variables = {_RESULT: node.value and self.visit(node.value)}
        self.flow.leave(self.flow.returns)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        is_local = node.id in self.function.__code__.co_varnames
        for scope in (
            [self.flow.variables] if is_local else [self.function.__globals__, vars(builtins)]
        ):
            if node.id in scope:
                return scope[node.id]
        raise CompileError(f"{node.id} must be assigned, with one type, on every path to here")

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(map(self.visit, node.elts))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return memory.attribute(self.code, self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return memory.item(self.code, self.visit(node.value), self.visit(node.slice))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return unary(self.code, type(node.op).__name__, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        return arithmetic(self.code, type(node.op).__name__, left, right)

    def visit_Compare(self, node: ast.Compare) -> Any:
        sides, result = [self.visit(it) for it in (node.left, *node.comparators)], True
        for operator, left, right in zip(node.ops, sides, sides[1:], strict=False):
            holds = compare(self.code, type(operator).__name__, left, right)
            result = holds if result is True else arithmetic(self.code, "BitAnd", result, holds)
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        first, *others = node.values
        left, rest = self.visit(first), ast.BoolOp(node.op, others) if others[1:] else others[0]
        arms = (lambda: self.visit(rest), lambda: left)
        return self._choose(left, *(arms if isinstance(node.op, ast.And) else arms[::-1]))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.visit(node.test)
        return self._choose(test, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def visit_Call(self, node: ast.Call) -> Any:
        callee, arguments = self.visit(node.func), tuple(map(self.visit, node.args))
        if node.keywords:
            raise CompileError("kernels pass arguments by position")
        if isinstance(callee, Subroutine):
            return self.module.call(self.code, callee, arguments)
        if isinstance(callee, Primitive):
            return callee.write(self.code, *arguments)
        if isinstance(callee, type) and issubclass(callee, tuple):
            return callee(*arguments)
        if callee not in BUILT_IN:
            raise CompileError(f"kernels cannot call {ast.unparse(node.func)}")
        return BUILT_IN[callee](self.code, *arguments)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.flow.variables[target.id] = value
        elif isinstance(target, ast.Subscript):
            memory.store(self.code, self._address(target), value)
        elif isinstance(target, ast.Tuple):
            for pair in zip(target.elts, memory.items(self.code, value), strict=True):
                self._assign(*pair)
        else:
            self.generic_visit(target)

    def _address(self, node: ast.Subscript) -> Value:
        return memory.element(self.code, self.visit(node.value), self.visit(node.slice))

    def _choose(self, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        def keep(value: Any) -> None:
            self.flow.variables[_RESULT] = value

        self.flow.branch(test, lambda: keep(yes()), lambda: keep(no()))
        if _RESULT not in self.flow.variables:
            raise CompileError("the two sides of a choice must have one type")
        return self.flow.variables.pop(_RESULT)

    def _loop(self, node: ast.For | ast.While, turn: Callable[[], None], *counters: str) -> None:
        if node.orelse:
            raise CompileError("a kernel's loop has no else")
        names = (it for it in ast.walk(node) if isinstance(it, ast.Name))
        self.flow.loop({*counters, *(it.id for it in names if isinstance(it.ctx, ast.Store))}, turn)

    def _exit_loop(self) -> None:
        self.flow.leave(self.flow.loops[-1].exits)
