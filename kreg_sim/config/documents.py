"""Reading and writing YAML, in which a value means what it does on the command line.

YAML's own rules would read 0100 as 64, 1:5 as 65 and no as false.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from kreg_sim.config.interpolation import Template, escaped
from kreg_sim.config.values import MAX_DEPTH, MAX_VALUES
from kreg_sim.errors import InputError

MAX_BYTES = 5 * 2**20
_DIGITS = r"[0-9](_?[0-9])*"
_WHOLE = r"(0|[1-9](_?[0-9])*)"
_WITH_A_POINT = rf"({_WHOLE}?\.{_DIGITS}|{_WHOLE}\.)"
_PLAIN_VALUES = {
    "null": r"null|~|",
    "bool": r"true|false",
    "int": rf"[-+]?{_WHOLE}",
    "float": rf"[-+]?({_WITH_A_POINT}|({_WHOLE}|{_WITH_A_POINT})e[-+]?{_DIGITS}|inf|nan)",
    "merge": r"<<",
}
_RESOLVERS = {
    None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({text})\Z", re.I)) for tag, text in _PLAIN_VALUES.items()]
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = _RESOLVERS

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"found duplicate key {key.value}", problem_mark=key.start_mark)
                seen.add(key.value)
        return dict(super().construct_mapping(node, deep))


_Loader.add_constructor("tag:yaml.org,2002:float", lambda loader, node: float(loader.construct_scalar(node)))


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _RESOLVERS


def parse_yaml(text: str | bytes) -> Any:
    _check_size(text)
    return _with_templates(yaml.load(text, _Loader))


def yaml_text(document: dict[str, Any]) -> str:
    style: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "allow_unicode": True, "width": 100}
    return str(yaml.dump(escaped(document), Dumper=_Dumper, **style))


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"it is over the limit of {MAX_BYTES // 2**20} MB")
        content = parse_yaml(text)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.position}); save it as UTF-8") from None
    except (yaml.YAMLError, OSError, ValueError, KeyError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            raise InputError(f"{path}, line {error.problem_mark.line + 1}: broken YAML: {error.problem}") from None
        raise InputError(f"cannot read {path}: {str(error).strip().splitlines()[0]}") from None
    if not content or not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as n: 200, with a colon and a space")
    return content


def _check_size(text: str | bytes) -> None:
    """Count the values, with each alias written out, and stop at the first that passes a limit."""
    anchors: dict[str, tuple[int, int]] = {}  # what each stands for: its number of values, and their depth
    unclosed: list[tuple[str | None, int, int]] = []  # each collection's anchor, the count before it, its depth
    count = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        anchor, before, depth = getattr(event, "anchor", None), count, 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((anchor, count, 0))
            anchor, count = None, count + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, inside = unclosed.pop()
            depth = inside + 1
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == name for name, _, _ in unclosed):
                raise InputError(f"the alias *{anchor} stands inside itself")
            size, depth = anchors.get(anchor or "", (1, 0))
            anchor, count = None, count + size
        elif isinstance(event, yaml.ScalarEvent):
            count += 1 + len(event.value) // 100
        if anchor:
            anchors[anchor] = count - before, depth
        if unclosed:
            unclosed[-1] = (*unclosed[-1][:2], max(unclosed[-1][2], depth))
        if len(unclosed) + depth > MAX_DEPTH:
            raise InputError(f"its brackets are nested over {MAX_DEPTH} deep")
        if count > MAX_VALUES:
            raise InputError(f"with its aliases written out, it holds over {MAX_VALUES:,} values")


def _with_templates(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_templates(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_templates(item) for item in value]
    return Template.if_needed(value)
