"""Evaluates an expression over the columns of a batch.

As in Python, the right side of `and` and `or` sees only the samples that the left leaves open, so
nothing is decoded for the others. As in pandas, a null is unequal to any value and has no order.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pipelines.assembly.where.operands import Operand, number_in
from pipelines.assembly.where.samples import Samples
from pipelines.core.errors import ConfigError, SampleError, quoted, suggest
from pipelines.core.number_types import EXACT_IN_A_FLOAT
from pipelines.core.protocols import Array, Indices

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
}
_OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Eq, ast.NotIn: ast.In}
# The second item of a torchvision Dataset's samples is the field "1".
_LABEL_FIELDS = ("label", "labels", "1")


class Evaluation:
    def __init__(self, samples: Samples, classes: list[str] | None) -> None:
        self._samples, self._classes = samples, [str(name) for name in classes or ()]

    def holds(self, node: ast.expr, rows: Indices) -> Array:
        """For each of these positions in the batch."""
        if not len(rows):
            return np.zeros(0, bool)
        match node:
            case ast.UnaryOp(operand=operand):
                return ~self.holds(operand, rows)
            case ast.BoolOp(logic, conditions):
                is_open = isinstance(logic, ast.And)
                holds = np.full(len(rows), is_open)
                for condition in conditions:
                    undecided = holds == is_open
                    holds[undecided] = self.holds(condition, rows[undecided])
                return holds
            case ast.Compare(left, tests, rights):
                holds = np.ones(len(rows), bool)
                for test, *sides in zip(tests, [left, *rights], rights, strict=False):
                    holds[holds.copy()] = self._compared(type(test), sides, rows[holds])
                return holds
        numbers = self._operand(node, rows).numbers(truths=True)
        return np.asarray((numbers != 0) & pd.notna(numbers))

    def _operand(self, node: ast.expr, rows: Indices) -> Operand:
        match node:
            case ast.Constant(value=value):
                return Operand.constant(value, rows)
            case ast.Name(id=name):
                return Operand.of(name, self._samples.values(name, rows), rows)
            case ast.Call(args=[ast.Name(id=name)]):
                return Operand.of(f"len({name})", self._samples.lengths(name, rows), rows)
            case ast.BinOp(left, sign, right):
                sides = (self._operand(side, rows).numbers() for side in (left, right))
                numbers = _calculated(_OPERATORS[type(sign)], *sides)
                return Operand.of(ast.unparse(node), numbers, rows)
        return Operand.of(ast.unparse(node), self.holds(node, rows), rows)

    def _compared(self, test: type, sides: list[ast.expr], rows: Indices) -> Array:
        if not len(rows):
            return np.zeros(0, bool)
        if test in _OPPOSITES:
            return ~self._compared(_OPPOSITES[test], sides, rows)
        test = ast.Eq if test is ast.Is else test
        left, right = sides[::-1] if test is ast.Eq and type(sides[0]) is ast.Constant else sides
        if isinstance(right, ast.Constant) and (test is ast.Eq or _is_list(right.value)):
            wanted: Any = [right.value] if test is ast.Eq else right.value
            return self._is_among(self._operand(left, rows), wanted)
        first, second = self._operand(left, rows), self._operand(right, rows)
        if test is ast.In:
            return self._contains(second, first, left)
        if isinstance(right, ast.Constant) and first.holds_dates:
            second = Operand.constant(first.spelling_of(right.value), rows)
        if isinstance(left, ast.Constant) and second.holds_dates:
            first = Operand.constant(second.spelling_of(left.value), rows)
        has_constant = ast.Constant in (type(left), type(right))
        return _related(_OPERATORS[test], first, second, has_constant)

    def _is_among(self, operand: Operand, wanted: list[Any]) -> Array:
        texts = [operand.spelling_of(each) for each in wanted if isinstance(each, str)]
        numbers = [each for each in wanted if isinstance(each, int | float)]
        found = operand.is_null & (None in wanted)
        is_text, is_other = operand.is_text, ~(operand.is_text | operand.is_null)
        if texts:
            found[is_text] |= operand[is_text].cells.isin(texts).to_numpy()
        if numbers:
            truths = any(isinstance(each, bool) for each in numbers)
            found |= _is_in(operand.numbers(truths, lenient=bool(texts)), numbers)
        elif texts and is_other.any():
            operand[is_other].numbers()  # so that a list is named as one
        if texts and is_other.any():
            others = operand[is_other]
            meant = [self._number_for(text, others, lenient=bool(numbers)) for text in texts]
            found[is_other] |= _is_in(others.numbers(), meant)
        return found

    def _number_for(self, text: str, numbers: Operand, lenient: bool) -> float:
        """What a text stands for beside a field of numbers."""
        if self._classes and numbers.name in _LABEL_FIELDS:
            if text not in self._classes:
                raise ConfigError(
                    f"subset.where: there is no class {quoted(text)}. "
                    + suggest(text, self._classes)
                )
            return self._classes.index(text)
        number = number_in(text, truths=True)
        if number is None and not lenient:
            raise SampleError(
                int(numbers.rows[0]),
                f'subset.where: "{numbers.name}" is the number {numbers.cells.iloc[0]}, and no '
                f"class or number is called {quoted(text)}.\nCompare it with a number.",
            )
        return math.nan if number is None else number

    def _contains(self, whole: Operand, part: Operand, part_node: ast.expr) -> Array:
        """Text holds pieces of text, a list its items, and a record its keys."""
        found, is_text = np.zeros(len(whole.rows), bool), whole.is_text
        pairs = zip(part[is_text].cells, whole[is_text].cells, strict=True)
        found[is_text] = [_piece(piece, part_node) in text for piece, text in pairs]
        lists = whole[~(is_text | whole.is_null)].cells
        if len(lists):
            cells = lists.map(lambda cell: self._items_of(whole.name, cell)).explode().dropna()
            items = Operand.of(whole.name, cells.tolist(), cells.index.to_numpy())
            if isinstance(part_node, ast.Constant):
                is_it = self._is_among(items, [part_node.value])
            else:
                is_it = _related(operator.eq, Operand(part.name, part.cells.loc[items.rows]), items)
            found |= np.isin(whole.rows, items.rows[is_it])
        return found

    def _items_of(self, name: str, cell: Any) -> Any:
        if not isinstance(cell, np.ndarray):
            return list(cell) if isinstance(cell, Mapping) else cell
        is_multi_hot = name == "label" and cell.shape == (len(self._classes),)
        return np.flatnonzero(cell) if is_multi_hot else cell.ravel()


def _is_list(constant: object) -> bool:
    return isinstance(constant, tuple)


def _piece(cell: Any, node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and not isinstance(cell, str):
        raise ConfigError(
            f"subset.where looks for {node.value!r} in text.\n"
            "Put it in quotes to find those characters, or compare with ==."
        )
    return "\0" if cell is None else str(cell)


def _is_in(numbers: Array, wanted: list[Any]) -> Array:
    wanted = [each for each in wanted if each == each]
    if numbers.dtype == object:
        return np.array(list(map(set(wanted).__contains__, numbers)), bool)
    with np.errstate(over="ignore"):
        return np.isin(numbers, np.array(wanted, numbers.dtype))


def _related(
    test: Callable[[Any, Any], Any], left: Operand, right: Operand, has_constant: bool = False
) -> Array:
    """Two texts are equal only as texts, but are ordered as numbers if both spell one."""
    holds, are_texts = np.zeros(len(left.rows), bool), left.is_text & right.is_text
    are_given = ~(left.is_null | right.is_null)
    if (others := are_given & ~are_texts).any():
        first, second = left[others].numbers(), right[others].numbers()
        if has_constant and {first.dtype.name, second.dtype.name} == {"float32", "float64"}:
            with np.errstate(over="ignore"):  # or a stored 0.1 would exceed a written one
                first, second = first.astype(np.float32), second.astype(np.float32)
        with np.errstate(invalid="ignore"):
            holds[others] = test(first, second)
    if test is not operator.eq:
        are_texts &= are_given
    if are_texts.any():
        texts = left[are_texts], right[are_texts]
        as_texts = test(*(each.cells.to_numpy() for each in texts))
        if test is not operator.eq:
            first, second = (each.numbers(lenient=True) for each in texts)
            with np.errstate(invalid="ignore"):
                as_texts = np.where(pd.isna(first) | pd.isna(second), as_texts, test(first, second))
        holds[are_texts] = as_texts
    return holds


def _calculated(calculate: Callable[[Any, Any], Any], left: Array, right: Array) -> Array:
    """In floats, and again in Python's whole numbers where those have rounded."""
    with np.errstate(all="ignore"):
        rough: Array = calculate(_as_floats(left), _as_floats(right))
    is_large = (np.abs(rough) >= EXACT_IN_A_FLOAT) | (object in (left.dtype, right.dtype))
    if not is_large.any():
        return rough
    exact = rough.astype(object)
    for at in np.flatnonzero(is_large & np.isfinite(rough)).tolist():
        with suppress(ArithmeticError, ValueError):
            exact[at] = calculate(_whole_if_it_is(left[at]), _whole_if_it_is(right[at]))
    return exact


def _as_floats(numbers: Array) -> Array:
    limited = np.clip(numbers, -1e308, 1e308) if numbers.dtype == object else numbers
    return np.where(pd.isna(numbers), np.nan, limited).astype(np.float64)


def _whole_if_it_is(number: Any) -> Any:
    return int(number) if number == int(number) else float(number)
