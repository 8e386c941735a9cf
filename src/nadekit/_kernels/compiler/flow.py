"""Branches and loops, in LLVM's form of one assignment for each register.

Where paths meet, a variable gets the type that holds its value on each. One that is missing on
some path, or has no such type, no longer exists.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from nadekit._kernels.compiler.code import Block, Code
from nadekit._kernels.compiler.values import BOOL, CompileError, Value, common_type, type_of

Variables = dict[str, Any]


class Path(NamedTuple):
    """A block that has not jumped anywhere yet, and the variables at its end."""

    block: Block
    variables: Variables


class Loop(NamedTuple):
    repeats: list[Path]
    exits: list[Path]


class Flow:
    """`variables` is None after a return, a break or a continue."""

    def __init__(self, code: Code, variables: Variables) -> None:
        self.code, self.loops, self.returns = code, list[Loop](), list[Path]()
        self.variables: Any = variables

    def leave(self, paths: list[Path]) -> None:
        """End the current path, if there is one, and add it to `paths`."""
        if self.variables is not None:
            paths.append(Path(self.code.block, self.variables))
        self.variables = None

    def join(self, paths: list[Path]) -> None:
        """Continue where these paths meet."""
        if len(paths) < 2:
            self.code.block, self.variables = paths[0] if paths else (self.code.block, None)
            return
        block, variables = self.code.start_block(), {}
        for name, first in paths[0].variables.items():
            if all(path.variables.get(name, self) is first for path in paths):
                variables[name] = first
            elif (kind := _common(name, paths)) is not None:
                variables[name] = self.code.new_value(kind)
                self._define(block, name, variables[name], paths)
        for path in paths:
            path.block.ending = f"br label {block.name}"
        self.variables = variables

    def branch(self, condition: Any, yes: Callable[[], object], no: Callable[[], object]) -> None:
        """Write two arms, or just the one that a constant condition takes."""
        if not isinstance(condition, Value):
            (yes if condition else no)()
            return
        test = self.code.convert(condition, BOOL)
        before, variables, labels, paths = self.code.block, self.variables, [], list[Path]()
        for arm in (yes, no):
            labels.append(self.code.start_block().name)
            self.variables = dict(variables)
            arm()
            self.leave(paths)
        before.ending = f"br {test}, label {labels[0]}, label {labels[1]}"
        self.join(paths)

    def loop(self, assigned: Iterable[str], body: Callable[[], object]) -> None:
        """Repeat `body`, which may assign these variables, until it exits.

        If one needs a wider type on a later turn than on the first, the loop is written again.
        """
        entry, sizes = (
            Path(self.code.block, self.variables),
            (len(self.code.blocks), len(self.returns)),
        )
        carried = [name for name in entry.variables if name in assigned]
        unchanged = {name: it for name, it in entry.variables.items() if name not in carried}
        wider = {name: type_of(entry.variables[name]) for name in carried}
        while True:
            types, top = wider, self.code.start_block()
            values = {name: self.code.new_value(kind) for name, kind in types.items()}
            self.variables = unchanged | values
            self.loops.append(Loop([], []))
            body()
            repeats, exits = self.loops.pop()
            self.leave(repeats)
            every = [Path(top, values), *repeats]
            wider = {name: kind for name in types if (kind := _common(name, every)) is not None}
            if wider == types:
                break
            del self.code.blocks[sizes[0] :], self.returns[sizes[1] :]
        for name, value in values.items():
            self._define(top, name, value, [entry, *repeats])
        for path in (entry, *repeats):
            path.block.ending = f"br label {top.name}"
        self.join(exits)

    def _define(self, block: Block, name: str, value: Any, paths: list[Path]) -> None:
        sources = [(path.block, path.variables[name]) for path in paths]
        self.code.define_by_source(block, value, type_of(value), sources)


def _common(name: str, paths: list[Path]) -> Any:
    """The type of a variable where paths meet, or None."""
    with suppress(CompileError, KeyError):
        return common_type(*(type_of(path.variables[name]) for path in paths))
    return None
