"""Makes the mutants of a solution: copies that each have one small change."""

import ast
import difflib
import itertools
import operator
import re
from collections import Counter
from dataclasses import dataclass

import libcst as cst
from libcst.metadata import MetadataWrapper, WhitespaceInclusivePositionProvider
from mutmut.mutation.mutators import mutation_operators

CONTEXT = 24  # Characters on each side of a change, in a mutant's name.
# From here on, a file is a program that the checks do not run.
PROGRAM = re.compile(r"^# The rest makes this file a program|^if __name__ ==", re.MULTILINE)


@dataclass(frozen=True)
class Mutant:
    name: str  # It has no line number, so that it outlives edits elsewhere in the file.
    line: int
    statement: set  # The lines of the smallest statement that holds the change.
    source: str


def without_statement(node):
    """mutmut leaves nothing out, and a forgotten step is the commonest mistake of all."""
    if not isinstance(getattr(node, "value", None), cst.SimpleString) or type(node) is cst.Return:
        yield cst.Pass()


def with_one_side(node):
    for side in (node.left, node.right):
        yield side.with_changes(lpar=[*node.lpar, *side.lpar], rpar=[*side.rpar, *node.rpar])


def without_context(node):
    """Such as a lock, a time limit or a transaction."""
    for item in node.items:
        if not item.asname:
            rest = [other for other in node.items if other is not item]
            yield (
                node.with_changes(items=[*rest[:-1], cst.WithItem(rest[-1].item, rest[-1].asname)])
                if rest
                else cst.If(cst.Name("True"), node.body, leading_lines=node.leading_lines)
            )


OPERATORS = [
    # One change to each string is enough: mutmut would also try both letter cases.
    *(
        (kind, change)
        for kind, name, change in mutation_operators
        if name not in ("string.lower", "string.upper")
    ),
    (cst.Expr | cst.Raise | cst.Return | cst.Del | cst.Break | cst.Continue, without_statement),
    (cst.BooleanOperation, with_one_side),
    (cst.With, without_context),
]


def mutants(solution, scaffold="", before=""):
    """Leaves out annotations, the solution's own tests, and lines that `before` has too."""
    lines = _new_lines(before, solution) - _lines_of_tests(solution, scaffold)
    lines &= set(range(PROGRAM.split(solution)[0].count("\n") + 1))
    statements = [
        set(range(node.lineno, node.end_lineno + 1))
        for node in ast.walk(ast.parse(solution))
        if isinstance(node, ast.stmt)
    ]
    seen, names = {solution}, Counter()
    for owner, first_line, source in _changes(solution):
        line = _in_common(solution.split("\n"), source.split("\n")) + 1
        if {line, first_line} & lines and source not in seen and _is_python(source):
            seen.add(source)
            names[name := f"{owner}: {_difference(solution, source)}"] += 1
            name += f" #{names[name]}" if names[name] > 1 else ""
            around = (each for each in statements if {line, first_line} <= each)
            yield Mutant(name, line, min(around, key=len, default=lines), source)


def _changes(source):
    wrapper = MetadataWrapper(cst.parse_module(source))
    module, places = wrapper.module, wrapper.resolve(WhitespaceInclusivePositionProvider)
    starts = [0, 0, *itertools.accumulate(len(line) + 1 for line in source.split("\n"))]
    for node, parent, owner in _walk(module, None, "module"):
        changed = [new for kind, f in OPERATORS if isinstance(node, kind) for new in f(node)]
        if isinstance(parent, cst.If | cst.CompIf) and node is parent.test:
            changed += [cst.Name("True"), cst.Name("False")]
        for new in changed:
            start, end = places[node].start, places[node].end
            if isinstance(node, cst.Match | cst.With):
                yield owner, start.line, module.deep_replace(node, new).code
            else:  # Many times quicker than printing the whole module.
                left = source[: starts[start.line] + start.column]
                right = source[starts[end.line] + end.column :]
                yield owner, start.line, left + module.code_for_node(new) + right


def _walk(node, parent, owner):
    if not isinstance(node, cst.Annotation | cst.Import | cst.ImportFrom):
        owner = node.name.value if isinstance(node, cst.FunctionDef | cst.ClassDef) else owner
        yield node, parent, owner
        for child in node.children:
            yield from _walk(child, node, owner)


def _is_python(source):
    try:
        return bool(ast.parse(source))
    except SyntaxError:
        return False


def _new_lines(before, after):
    old, new = ([line.strip() for line in text.splitlines()] for text in (before, after))
    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return {n + 1 for step, _, _, start, end in steps if step != "equal" for n in range(start, end)}


def _lines_of_tests(solution, scaffold):
    """The lines of the `test_*` functions, and of the helpers that only they use."""
    defined, asked = _definitions(solution), _definitions(scaffold)
    tests = {name for name in defined if name.startswith("test_")}

    def used_by(names):
        nodes = (node for name in names for node in ast.walk(defined[name]))
        more = {getattr(node, "id", None) or getattr(node, "arg", None) for node in nodes}
        more = (more & defined.keys()) - names
        return used_by(names | more) if more else names

    own = (defined[name] for name in used_by(tests) - used_by((asked.keys() & defined) - tests))
    return {
        line
        for node in own
        for part in (node, *getattr(node, "decorator_list", ()))
        for line in range(part.lineno, part.end_lineno + 1)
    }


def _definitions(source):
    found = {}
    for node in ast.parse(source).body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]):
                found[name] = node
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                found[node.name] = node
    return found


def _in_common(old, new):
    """How many items both lists begin with."""
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, old, new)))


def _difference(old, new):
    """The change, with a little of the line around it: `if size «> → >=» limit:`."""
    old, new = (text.replace("\n", " \n ").split(" ") for text in (old, new))
    old, new = ([word for word in words if word] for words in (old, new))
    start = _in_common(old, new)
    end = _in_common(old[start:][::-1], new[start:][::-1])
    left = " ".join(old[:start]).rpartition("\n")[2].strip()[-CONTEXT:]
    right = " ".join(old[len(old) - end :]).partition("\n")[0].partition("#")[0].strip()[:CONTEXT]
    was, now = (" ".join(" ".join(words[start : len(words) - end]).split()) for words in (old, new))
    return f"{left} «{was[:60]} → {now[:60]}» {right}".strip()
