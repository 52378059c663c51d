"""Parses the text of `subset.where`. Only the listed kinds of node pass, and nothing is run."""

import ast
import re
import warnings
from typing import Any

from pipelines.core.errors import ConfigError, quoted

_TEXT_OR_NAME = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`([^`]+)`|\n""")
_WORDS = {"true": True, "false": False, "null": None}
_ARITHMETIC = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow
_LOGIC = {ast.BitAnd: "and", ast.BitOr: "or", ast.Invert: "not"}
_DEEPEST = 100
_LARGEST_NUMBER = 10**300
_ALLOWED = (
    "Use fields, numbers, 'text', comparisons, arithmetic, and, or, not, in and len(field). "
    "Put a name with spaces or signs, or one such as `class`, in backticks."
)


class Expression:
    """In `tree`, a field is a Name with its whole dotted name, and a list a constant tuple."""

    def __init__(self, text: str) -> None:
        self._quoted_names: dict[str, str] = {}
        self.fields: list[str] = []
        """Those whose values it uses."""
        self.measured: list[str] = []
        """Those whose lengths it uses."""
        try:
            with warnings.catch_warnings(action="ignore"):  # of odd escapes
                parsed = ast.parse(_TEXT_OR_NAME.sub(self._as_python, text).strip(), mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            lone_sign = re.search(r"(?<![=!<>])=(?!=)", _TEXT_OR_NAME.sub("", text))
            fix = "Compare with ==, not =." if lone_sign else _ALLOWED
            raise ConfigError(f"subset.where: {quoted(text)} is no expression.\n{fix}") from None
        self.tree = self._checked(parsed.body, 0)
        if isinstance(self.tree, ast.Constant):
            raise ConfigError(
                f"subset.where is the constant {quoted(text)}.\n"
                "Write a condition such as label == 3, without quotes around the whole."
            )

    @property
    def valued(self) -> set[str]:
        """The fields of which it asks more than whether they are null, or how long."""
        spared = []
        for node in ast.walk(self.tree):
            match node:
                case ast.Call(args=[field]) | ast.Compare(field, _, [ast.Constant(value=None)]):
                    spared.append(field)
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return {node.id for node in names if node not in spared}.intersection(self.fields)

    def _as_python(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return " " if match[0] == "\n" else match[0]
        name = f"_quoted_{len(self._quoted_names)}_"
        self._quoted_names[name] = match[1]
        return f" {name} "

    def _checked(self, node: ast.expr, depth: int) -> ast.expr:
        def inner(child: ast.expr) -> ast.expr:
            return self._checked(child, depth + 1)

        if depth > _DEEPEST:
            raise ConfigError("subset.where is nested too deeply.\nUse a _target_ instead.")
        match node:
            case ast.Name(id=word) if word in _WORDS:
                return ast.Constant(_WORDS[word])
            case ast.Constant(value=str() | float() | None):
                return node
            case ast.Constant(value=int() as number) if number < _LARGEST_NUMBER:
                return node
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number) as operand):
                inner(operand)
                return ast.Constant(-number)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                operator = ast.Sub() if isinstance(sign, ast.USub) else ast.Add()
                return ast.BinOp(ast.Constant(0), operator, inner(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return ast.UnaryOp(ast.Not(), inner(operand))
            case ast.BoolOp(logic, operands):
                return ast.BoolOp(logic, list(map(inner, operands)))
            case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
                return ast.BinOp(inner(left), operator, inner(right))
            case ast.BinOp(op=sign) | ast.UnaryOp(op=sign) if type(sign) in _LOGIC:
                raise self._refusal(node, f'Write "{_LOGIC[type(sign)]}".')
            case ast.Compare(left, tests, rights):
                sides = [
                    self._constants(right, depth) if _is_list(test, right) else inner(right)
                    for test, right in zip(tests, rights, strict=True)
                ]
                return ast.Compare(inner(left), tests, sides)
            case ast.Call(ast.Name(id="len"), [argument], []) if name := self._name_of(argument):
                self.measured.append(name)
                return ast.Call(ast.Name("len"), [ast.Name(name)], [])
            case _ if name := self._name_of(node):
                self.fields.append(name)
                return ast.Name(name)
        raise self._refusal(node, _ALLOWED)

    def _constants(self, node: Any, depth: int) -> ast.Constant:
        items = [self._checked(item, depth + 1) for item in node.elts]
        values: Any = tuple(item.value for item in items if isinstance(item, ast.Constant))
        if len(values) < len(items):
            raise self._refusal(node, "A list holds only numbers and text. Put text in quotes.")
        return ast.Constant(values)

    def _name_of(self, node: ast.expr) -> str | None:
        keys: list[str] = []
        while not isinstance(node, ast.Name):
            match node:
                case ast.Attribute(above, key):
                    keys.append(self._quoted_names.get(key, key))
                case ast.Subscript(above, ast.Constant(value=str() | int() as item)):
                    keys.append(str(item))
                case _:
                    return None
            node = above
        return ".".join([self._quoted_names.get(node.id, node.id), *keys[::-1]])

    def _refusal(self, node: ast.expr, fix: str) -> ConfigError:
        try:
            text = ast.unparse(node)
        except (RecursionError, ValueError):
            text = type(node).__name__
        for stand_in, name in self._quoted_names.items():
            text = text.replace(stand_in, f"`{name}`")
        return ConfigError(f"subset.where cannot hold {quoted(text)}.\n{fix}")


def _is_list(test: ast.cmpop, node: ast.expr) -> bool:
    return isinstance(test, ast.In | ast.NotIn) and isinstance(node, ast.List | ast.Tuple | ast.Set)
