"""Studies and blocks as plain JSON values. Functions are not stored: reading runs no code."""

from dataclasses import asdict, fields
from typing import Any

from kreg_sim.simulation.blocks import Block, Signal
from kreg_sim.simulation.study import Cell, Check, Option, Study


def encode_plan(study: Study, blocks: list[Block]) -> dict[str, Any]:
    """Options stand once, in a table; cells and blocks give their positions as {"option": position}."""
    options: dict[Option, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Option):
            return {"option": options.setdefault(value, len(options))}
        return [plain(part) for part in value] if isinstance(value, tuple) else value

    settings = {field.name: plain(getattr(study, field.name)) for field in fields(study)}
    settings["checks"] = [asdict(check) for check in study.checks]
    encoded_blocks = [plain(block) for block in blocks]
    table = [{"name": o.name, "parameters": o.arguments, "digest": o.digest} for o in options]
    return {"options": table, "study": settings, "blocks": encoded_blocks}


def decode_plan(plan: dict[str, Any]) -> tuple[Study, list[Block]]:
    options = [Option(o["name"], tuple(o["parameters"].items()), o["digest"]) for o in plan["options"]]

    def rich(value: Any) -> Any:
        if isinstance(value, dict):
            return options[value["option"]]
        return tuple(map(rich, value)) if isinstance(value, list) else value

    settings = dict(plan["study"])
    settings["cells"] = tuple(Cell(*rich(cell)) for cell in settings["cells"])
    settings["skipped"] = tuple((Cell(*rich(cell)), reason) for cell, reason in settings["skipped"])
    settings["checks"] = tuple(Check(**check) for check in settings["checks"])
    settings["unused_keys"] = tuple(settings["unused_keys"])
    blocks = [Block(*rich(block)) for block in plan["blocks"]]
    return Study(**settings), [block._replace(signals=tuple(Signal(*s) for s in block.signals)) for block in blocks]
