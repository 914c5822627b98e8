"""A truth written as a formula. It is data: Python only parses it, and a short list of operations evaluates it."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from scipy import special

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, unknown

MAX_LENGTH, MAX_DEPTH = 1000, 100
_CONSTANTS = {"pi": math.pi, "e": math.e}
# Each with its number of arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{
        name: (getattr(np, name), 1)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "log2", "log10", "log1p", "sqrt")
    },
    **{name: (getattr(np, name), 1) for name in ("abs", "sign", "floor", "ceil")},
    **{prefix + name: (getattr(np, f"arc{name}"), 1) for name in ("sin", "cos", "tan") for prefix in ("a", "arc")},
    "ln": (np.log, 1),
    "erf": (special.erf, 1),
    "pnorm": (special.ndtr, 1),
    "dnorm": (lambda z: np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), 1),
    **dict.fromkeys(("min", "minimum", "pmin"), (np.minimum, 2)),
    **dict.fromkeys(("max", "maximum", "pmax"), (np.maximum, 2)),
    **dict.fromkeys(("where", "ifelse"), (np.where, 3)),
}
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: np.logical_not,
    ast.And: np.logical_and, ast.Or: np.logical_or, ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater,
    ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
# As formulas are typeset. Python's ^ and & would bind too loosely and too tightly.
_SYMBOLS = {
    "^": "**",
    "²": "**2 ",
    "³": "**3 ",
    "π": " pi ",
    "−": "-",
    "–": "-",
    "×": "*",
    "·": "*",
    "≤": "<=",
    "≥": ">=",
}
_TOKEN = re.compile(r"\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|([^\W\d]\w*)|(\*\*|[<>=!]=|[-+*/%<>(),]))")
_KEYWORDS, _COLUMN = ("and", "or", "not"), re.compile(r"x_?([1-9]\d*)")


@dataclass(frozen=True)
class Formula:
    tree: ast.expr
    parameters: frozenset[str]
    columns: int  # the highest of x1, x2, ...; 0 for a curve in x

    def evaluate(self, x: Floats, parameters: dict[str, float]) -> Floats:
        """For a curve, at every entry of x (n, p); otherwise at each row."""

        def look_up(name: str) -> Any:
            if match := _COLUMN.fullmatch(name):
                return x[:, int(match[1]) - 1]
            return x if name == "x" else float((_CONSTANTS | {"p": x.shape[1]} | parameters)[name])

        with np.errstate(all="ignore"):
            return np.broadcast_to(_value(self.tree, look_up), x.shape[:1] if self.columns else x.shape)


def looks_like_a_formula(text: str) -> bool:
    """A lone word is an option's name, unless it is a column."""
    return not re.fullmatch(r"[^\W\d][\w\- ]*", text) or any(map(_is_variable, re.split(r"[\- ]+", text)))


def _is_variable(name: str) -> bool:
    return name == "x" or bool(_COLUMN.fullmatch(name))


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH} characters, and this has {len(text):,}")
    try:
        tree = ast.parse(" ".join(_with_products(text)), mode="eval").body
        names = set(_names(tree, 0))
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the formula {text!r}; check its brackets and operators, as in x*sin(10*x)"
        ) from None
    columns = [int(match[1]) for name in names if (match := _COLUMN.fullmatch(name))]
    if columns and "x" in names:
        raise InputError(
            f"the formula {text!r} has both x, which is a curve for every column, and x{columns[0]}; use one kind"
        )
    others = {name for name in names if not (_is_variable(name) or name in _CONSTANTS or name == "p")}
    return Formula(tree, frozenset(others), max(columns, default=0))


def _tokens(text: str) -> Iterator[str]:
    spelled = re.sub(r"^\s*(y|[frmg]\(x\))\s*=(?!=)|\b(np|numpy|math)\.", "", text).translate(str.maketrans(_SYMBOLS))
    if re.search(r"\|[^|]+\|(?!\|)", spelled) and "||" not in spelled and not re.search("[<>=]", spelled):
        raise InputError(f"in the formula {text!r}, write abs(x) for |x|")
    spelled, position = re.sub(r"\|\|?", " or ", re.sub("&&?", " and ", spelled)).rstrip(), 0
    while position < len(spelled):
        if not (match := _TOKEN.match(spelled, position)):
            raise InputError(f"the formula {text!r} cannot hold {spelled[position:].lstrip()[0]!r}")
        number, name, sign = match.groups()
        yield repr(min(float(number), 1e308)) if number else name or sign
        position = match.end()


def _with_products(text: str) -> list[str]:
    """With the * that 10x and 2(x + 1) leave out."""
    tokens: list[str] = []
    for token in _tokens(text):
        last = tokens[-1] if tokens else "("
        if last in FUNCTIONS and token != "(":
            raise InputError(f"in the formula {text!r}, {last} needs brackets, as in {last}(x)")
        if (
            token == "("
            and last.isidentifier()
            and len(last) > 2
            and last not in (*FUNCTIONS, *_KEYWORDS)
            and not _is_variable(last)
        ):
            raise unknown("function", last, FUNCTIONS)
        if _is_operand(last, ")") and last not in FUNCTIONS and _is_operand(token, "("):
            if token[0].isdigit():
                raise InputError(f"in the formula {text!r}, put * or ^ before {float(token):g}")
            if _operator_before_last(tokens) in ("/", "**", "%"):
                raise InputError(
                    f"the formula {text!r} is ambiguous, as 1/2x is; put * or brackets before {token}: 1/2*x or 1/(2*x)"
                )
            tokens.append("*")
        tokens.append(token)
    return tokens


def _is_operand(token: str, bracket: str) -> bool:
    return token == bracket or token[0].isdigit() or (token.isidentifier() and token not in _KEYWORDS)


def _operator_before_last(tokens: list[str]) -> str | None:
    """That in front of the last operand, which may be in brackets, a function's value, or have a sign."""
    position, depth = len(tokens) - 1, 0
    while position > 0 and (depth := depth + (tokens[position] == ")") - (tokens[position] == "(")):
        position -= 1
    before = tokens[:position]
    if before and before[-1] in FUNCTIONS:
        before.pop()
    if len(before) > 1 and before[-1] in "+-" and before[-2] in ("/", "**"):
        before.pop()
    return before[-1] if before else None


def _operands(node: ast.expr) -> list[ast.expr]:
    """Refuses any kind of node that `_value` does not know."""
    match node:
        case ast.Constant(value=float()) | ast.Name():
            return []
        case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
            return [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATIONS:
            return [operand]
        case ast.BoolOp(_, values):
            return values
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATIONS for op in ops):
            return [left, *others]
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            if len(arguments) != (count := FUNCTIONS[name][1]):
                raise InputError(
                    f"in a formula, {name} takes {count} argument{'s' if count > 1 else ''}, got {len(arguments)}"
                )
            return arguments
    raise SyntaxError


def _names(node: ast.expr, depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise InputError(f"a formula may nest {MAX_DEPTH} operations")
    if isinstance(node, ast.Name):
        if node.id in FUNCTIONS:
            raise SyntaxError
        yield node.id
    for operand in _operands(node):
        yield from _names(operand, depth + 1)


def _value(node: ast.expr, look_up: Callable[[str], Any]) -> Any:
    """In floats, true being 1, so that no operation can take long."""
    values = [_value(operand, look_up) for operand in _operands(node)]
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return look_up(name)
        case ast.Call(ast.Name(name)):
            result = FUNCTIONS[name][0](*values)
        case ast.Compare(_, ops):
            result = reduce(
                np.logical_and, (_OPERATIONS[type(op)](a, b) for op, a, b in zip(ops, values, values[1:], strict=False))
            )
        case ast.BoolOp(op):
            result = reduce(_OPERATIONS[type(op)], values)
        case ast.BinOp(op=op) | ast.UnaryOp(op=op):
            result = _OPERATIONS[type(op)](*values)
    return np.asarray(result, float)
