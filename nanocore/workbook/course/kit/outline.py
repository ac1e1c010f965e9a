"""What a file defines at its top level, read without running it."""

import ast


def defining_line(tree: ast.Module, name: str) -> int:
    """The line that defines a name, or the part of that which is unwritten, or 0."""
    for node in reversed(tree.body):
        if name in _defined_by(node):
            return next(filter(None, map(_unwritten, ast.walk(node))), node.lineno)
    return 0


def is_unchanged(tree: ast.Module, scaffold: ast.Module, names: set[str]) -> bool:
    """Whether these names, and all that they use, are as the scaffold has them."""
    return _behind(tree, names) == _behind(scaffold, names) != []


def _behind(tree: ast.Module, names: set[str]) -> list[str]:
    """The statements that have a part in what the names mean. Imports are left out."""
    while True:
        nodes = [node for node in tree.body if names & (_defined_by(node) or _mentioned(node))]
        wider = names.union(*map(_mentioned, nodes))
        if wider == names:
            return [ast.dump(node) for node in nodes]
        names = wider


def _defined_by(node: ast.stmt) -> set[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def _mentioned(node: ast.stmt) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _unwritten(node: ast.AST) -> int:
    match node:
        case ast.Raise(exc=ast.Name(id=name) | ast.Call(func=ast.Name(id=name))):
            return node.lineno if name == "NotImplementedError" else 0
    return 0
