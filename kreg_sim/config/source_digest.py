"""A digest of the source of a user's function, and of the definitions that it uses in their files.

A probe sees what a function does on a few inputs. This sees an edit that only other inputs would show. Comments,
docstrings, layout and unrelated definitions do not count.
"""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from kreg_sim.config.own_code import reference_to
from kreg_sim.modules import is_own_file

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def source_digest(source: Any) -> str:
    """Of a `file.py:name` or a Python object. Code that has no source, as at the prompt, adds nothing."""
    reading = _Reading()
    if reference := source if isinstance(source, str) else reference_to(source):
        file, _, name = reference.rpartition(":")
        reading.wanted[file] = {name}
    else:
        for function in _functions_in(source):
            reading.add_function(function.__code__.co_filename, function.__code__.co_firstlineno)
    return sha256("\n".join(reading.statements()).encode()).hexdigest()[:16]


def _functions_in(value: Any) -> Iterator[Any]:
    """The user's plain functions behind a wrapper, an object's class, or a model's parameters."""
    value = inspect.unwrap(value.func if isinstance(value, partial) else getattr(value, "__self__", value))
    if inspect.isfunction(value):
        candidates = [value]
    else:
        classes = (value if inspect.isclass(value) else type(value)).__mro__
        members = [member for base in classes for member in vars(base).values()]
        candidates = [getattr(member, "fget", None) or getattr(member, "__func__", member) for member in members]
    yield from (f for f in candidates if inspect.isfunction(f) and is_own_file(f.__code__.co_filename))
    if hasattr(value, "get_params") and not inspect.isclass(value):
        for parameter in value.get_params().values():
            yield from _functions_in(parameter)


class _Reading:
    """Follows names from statement to statement, and imports from file to file, until it finds no more."""

    def __init__(self) -> None:
        self.wanted: dict[str, set[str]] = {}  # by file
        self._found: dict[ast.AST, str] = {}  # with its file
        self._trees: dict[str, ast.Module] = {}
        self._helpers: set[str] = set()

    def add_function(self, file: str, line: int) -> None:
        self.wanted.setdefault(file, set())
        for node in ast.walk(self._tree(file)):
            if isinstance(node, _SCOPES) and line in (
                part.lineno for part in [node, *getattr(node, "decorator_list", [])]
            ):
                self._found[node] = file

    def statements(self) -> list[str]:
        top_level: dict[str, list[ast.stmt]] = {}
        known = -1
        while known < (known := len(self._found)):
            mentioned = self._follow()
            for file, names in self.wanted.items():
                if file not in top_level:
                    top_level[file] = list(_simple_statements(self._tree(file).body))
                # A helper's names may be used as attributes, or under other names, anywhere.
                needed = {"*", *names, *(mentioned if file in self._helpers else ())}
                imported = {name for s in top_level[file] if isinstance(s, ast.Import) for name in _set_by(s)}
                for statement in top_level[file]:
                    if _set_by(statement) & (needed - imported if isinstance(statement, ast.Expr) else needed):
                        self._found[statement] = file
        return sorted({ast.unparse(node) for node in self._found})

    def _follow(self) -> set[str]:
        """Want what the statements so far use, and return every name that they mention."""
        mentioned = set()
        for statement, file in self._found.items():
            self.wanted[file] |= _free_names(statement)
            for node in ast.walk(statement):
                mentioned |= {getattr(node, field, None) for field in ("id", "attr", "name")}
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for helper in self._files_of(node, Path(file)):
                        self._helpers.add(helper)
                        self.wanted.setdefault(helper, set())
        return mentioned  # type: ignore[return-value]

    def _files_of(self, node: ast.Import | ast.ImportFrom, importer: Path) -> Iterator[str]:
        package = (getattr(node, "module", None) or "").split(".")
        level = getattr(node, "level", 0)
        first_folder = Path(next(iter(self.wanted))).parent
        roots = importer.parents[level - 1 : level] if level else (first_folder, *map(Path, sys.path))
        for alias in node.names:
            parts = [*package, *alias.name.split(".")]
            for length in range(len(parts) + 1):
                paths = (Path(root, *parts[:length]) for root in roots)
                files = (file for path in paths for file in (f"{path}.py", str(path / "__init__.py")))
                file = next((file for file in files if Path(file).is_file()), None)
                if file and is_own_file(str(Path(file).resolve())) and (level or any(parts[:length])):
                    yield file

    def _tree(self, file: str) -> ast.Module:
        if file not in self._trees:
            try:  # A notebook's cells are in linecache.
                tree = ast.parse(Path(file).read_bytes() if Path(file).is_file() else "".join(linecache.getlines(file)))
            except (SyntaxError, ValueError, OSError):
                tree = ast.parse("")
            for node in ast.walk(tree):
                if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
                    node.body = node.body[1:] or [ast.Pass()]
            self._trees[file] = tree
        return self._trees[file]


def _simple_statements(body: list[Any]) -> Iterator[ast.stmt]:
    """A file's statements, taken out of any `if`, loop or `with`, and with one name to each import."""
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (type(node)(**{**vars(node), "names": [alias]}) for alias in node.names)
        elif isinstance(node, _DEFINITIONS) or not hasattr(node, "body"):
            yield node
        else:
            for part in ("body", "orelse", "handlers", "finalbody"):
                yield from _simple_statements(getattr(node, part, []))


def _set_by(statement: ast.stmt) -> set[str]:
    """The names that it defines, or may change, as table[0] = 1 and model.fit(x, y) do."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    changed: list[ast.AST] = [node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)]
    if isinstance(statement, ast.Expr):
        is_method = isinstance(statement.value, ast.Call) and isinstance(statement.value.func, ast.Attribute)
        changed = [statement.value.func] if is_method else []  # type: ignore[attr-defined]
    names = set()
    for node in changed:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        if isinstance(node, ast.Name):
            names.add(node.id)
    return names


def _free_names(node: ast.AST) -> set[str]:
    """Those that it uses, less each function's own arguments and variables."""
    if isinstance(node, ast.Name):
        return {node.id}
    names = {name for child in ast.iter_child_nodes(node) for name in _free_names(child)}
    if not isinstance(node, _SCOPES):
        return names
    inside = list(ast.walk(node))
    local = {part.arg for part in inside if isinstance(part, ast.arg)}
    local |= {part.id for part in inside if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    return (names - local) | _free_names(node.args)
