"""Studies and blocks as plain JSON values. Functions are not stored: reading runs no code."""

from dataclasses import asdict, fields
from functools import cache
from typing import Any

from kreg_sim.simulation.blocks import Block, Response
from kreg_sim.study import Cell, Check, Option, Study

_OF_A_BLOCK = [field.name for field in fields(Block) if field.repr]


def encode_plan(study: Study, blocks: list[Block]) -> dict[str, Any]:
    """Options stand once, in a table; cells and blocks give their positions as {"option": position}."""
    options: dict[Option, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Option):
            return {"option": options.setdefault(value, len(options))}
        return [plain(part) for part in value] if isinstance(value, tuple) else value

    settings = {field.name: plain(getattr(study, field.name)) for field in fields(study)}
    settings["checks"] = [asdict(check) for check in study.checks]
    encoded_blocks = [[plain(getattr(block, name)) for name in _OF_A_BLOCK] for block in blocks]
    table = [{"name": o.name, "parameters": o.arguments, "digest": o.digest, "facts": o.facts} for o in options]
    return {"options": table, "study": settings, "blocks": encoded_blocks}


def decode_plan(plan: dict[str, Any]) -> tuple[Study, list[Block]]:
    @cache
    def option(group: str, position: int) -> Option:
        entry = plan["options"][position]
        return Option(group, entry["name"], tuple(entry["parameters"].items()), entry["digest"], entry.get("facts", {}))

    def decoded(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return option(name.removesuffix("s"), value["option"])
        if name == "responses":
            return tuple(Response(*map(decoded, Response._fields, response)) for response in value)
        return tuple(decoded(name, part) for part in value) if isinstance(value, list) else value

    def cell(values: list[Any]) -> Cell:
        return Cell(*map(decoded, Cell._fields, values))

    settings = dict(plan["study"])
    settings["cells"] = tuple(map(cell, settings["cells"]))
    settings["skipped"] = tuple((cell(values), reason) for values, reason in settings["skipped"])
    settings["checks"] = tuple(Check(**check) for check in settings["checks"])
    settings["unused_keys"] = tuple(settings.get("unused_keys", ()))
    study = Study(**settings)
    shared: dict[str, Any] = {"seed": study.seed, "queries": study.queries, "route": study.route}
    return study, [Block(*map(decoded, _OF_A_BLOCK, values), **shared) for values in plan["blocks"]]
