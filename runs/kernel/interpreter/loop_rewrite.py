"""Monty has no bound on loops, so each loop is rewritten to draw its turns from a counted iterator.

Only the standard library is imported: a large source is rewritten by running this file as a process.
"""

import ast
import json
import sys
import unicodedata
import warnings
from typing import Any

RESERVED = "_planter_"
TRIP = "_planter_trip"

# An impossible allocation is the one failure that no `except` catches, even inside `sorted(key=...)`.
GUARD = """
from itertools import chain as _planter_chain, islice as _planter_islice, repeat as _planter_repeat
_planter_iter, _planter_next, _planter_map = iter, next, map

def _planter_trip(item):
    return "x" * 2**61

def _planter_turns(items):
    items = _planter_iter(items)
    return _planter_chain(_planter_islice(items, {turns}), _planter_map(_planter_trip, items))
"""


class _Loops(ast.NodeTransformer):
    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _call("_planter_turns", node.iter)
        return node

    visit_comprehension = visit_For

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        name = f"{RESERVED}while_{node.lineno}"
        start = ast.parse(f"{name} = _planter_turns(_planter_repeat(True))").body[0]
        turn = _call("_planter_next", ast.Name(name))
        node.test = ast.copy_location(ast.BoolOp(ast.And(), [node.test, turn]), node.test)
        return [ast.increment_lineno(start, node.lineno - 1), node]


def _call(function: str, argument: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(function), [argument], []), argument)


def _original_lines(tree: ast.AST, code: str) -> list[tuple[int, int]]:
    """Each statement's line in `code`, and in the source that `tree` came from."""

    def lines(root: ast.AST) -> list[int]:
        return [node.lineno for node in ast.walk(root) if isinstance(node, ast.stmt | ast.ExceptHandler)]

    return list(zip(lines(ast.parse(code)), lines(tree), strict=True))


def rewrite(source: str) -> dict[str, Any]:
    """The new `code` and its `lines`, or else a `problem` and its `line`."""
    before, reserved, _ = unicodedata.normalize("NFKC", source).partition(RESERVED)
    if reserved:
        return {"problem": f"names that start with {RESERVED} are reserved", "line": before.count("\n") + 1}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _Loops().visit(ast.parse(source))
            code = ast.unparse(tree)
            return {"code": code, "lines": _original_lines(tree, code)}
    except SyntaxError as error:
        return {"problem": error.msg, "line": error.lineno or 1}
    except RecursionError, MemoryError:
        return {"problem": "the source is nested too deeply", "line": 1}
    except ValueError as error:
        return {"problem": str(error), "line": 1}


if __name__ == "__main__":
    json.dump(rewrite(sys.stdin.buffer.read().decode()), sys.stdout)
