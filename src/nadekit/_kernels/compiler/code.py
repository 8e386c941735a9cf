"""The LLVM text of one function, written an instruction at a time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nadekit._kernels.compiler.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    INTEGERS,
    CompileError,
    Number,
    Value,
    assemble,
    constant,
    is_local_tuple,
    leaves,
    make_tuple,
)


@dataclass
class Block:
    """A basic block. Lines may be added after its `ending` is known."""

    name: str
    lines: list[str] = field(default_factory=list)
    ending: str = "unreachable"


class Code:
    """`declarations` collects the outside functions that a whole module calls."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.names = (f"%v{number}" for number in itertools.count())
        self.declarations, self.blocks, self.attributes = declarations, list[Block](), set[str]()
        self.start_block()

    def start_block(self) -> Block:
        self.block = Block(next(self.names))
        self.blocks.append(self.block)
        return self.block

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def emit(self, kind: Any, instruction: str) -> Value:
        """Add an instruction whose result is of this type."""
        result = Value(kind, next(self.names))
        self.do(f"{result.name} = {instruction}")
        return result

    def call(self, kind: Any, name: str, *arguments: Value) -> Value:
        """Call an LLVM intrinsic, or a function of the C library."""
        types = ", ".join(it.type.llvm for it in arguments)
        self.declarations[name] = f"declare {kind.llvm} @{name}({types})"
        return self.emit(kind, f"call {kind.llvm} @{name}({', '.join(map(str, arguments))})")

    def shuffle(self, kind: Any, left: Value, right: Value, picks: Sequence[int]) -> Value:
        """The vector of these lanes of `left` followed by `right`."""
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.emit(kind, f"shufflevector {left}, {right}, <{len(picks)} x i32> <{mask}>")

    def convert(self, value: Any, kind: Any) -> Any:
        """The value as another type. A number fills every lane of a vector."""
        if is_local_tuple(kind):
            return make_tuple(kind.kind, map(self.convert, value, kind.items))
        if not isinstance(value, Value):
            return constant(value, kind)
        source = value.type
        if source == kind:
            return value
        if not (isinstance(source, Number) and isinstance(kind, Number)) or source.lanes:
            raise CompileError(f"cannot convert {source} to {kind}")
        if kind.lanes:
            number = self.convert(value, FLOAT32)
            first = self.emit(kind, f"insertelement {kind.llvm} poison, {number}, i32 0")
            return self.shuffle(kind, first, first, [0] * kind.lanes)
        if kind == BOOL:
            test = "icmp ne" if source in INTEGERS else "fcmp une"
            return self.emit(BOOL, f"{test} {value}, {constant(0, source).name}")
        if source.llvm == kind.llvm:
            return Value(kind, value.name)
        if source in INTEGERS:
            cast = "zext" if kind in INTEGERS else "sitofp" if source == INT else "uitofp"
        elif kind in INTEGERS:
            cast = "fptosi" if kind == INT else "fptoui"
        else:
            cast = "fpext" if kind == FLOAT64 else "fptrunc"
        return self.emit(kind, f"{cast} {value} to {kind.llvm}")

    def new_value(self, kind: Any) -> Any:
        """A value of this type whose registers are yet to be defined."""
        return assemble(kind, self.names)

    def define_by_source(
        self, block: Block, result: Any, kind: Any, sources: Sequence[tuple[Block, Any]]
    ) -> None:
        """Define a `new_value` at the start of a block, from each block that jumps there."""
        current, converted = self.block, []
        for self.block, value in sources:
            converted.append(leaves(self.convert(value, kind)))
        self.block = current
        for leaf, *choices in zip(leaves(result), *converted, strict=True):
            pairs = zip(choices, sources, strict=True)
            incoming = ", ".join(f"[{choice.name}, {source.name}]" for choice, (source, _) in pairs)
            block.lines.insert(0, f"{leaf.name} = phi {leaf.type.llvm} {incoming}")

    def body(self) -> str:
        lines = ("\n  ".join([f"{it.name[1:]}:", *it.lines, it.ending]) for it in self.blocks)
        return "\n".join(lines)
