"""Element-wise expressions over views, not yet computed. Fusing is building a larger one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from striate.cpu.ir.views import View
from striate.cpu.kernels.arithmetic import Code, Instruction, cost_of
from striate.graph import FLOAT


class Operation(NamedTuple):
    name: str
    operands: tuple["Formula", ...]
    dtype: str
    literal: Any = None


Formula: TypeAlias = Operation | View  # all the views of a formula have one shape
GIVEN = Operation("given", (), FLOAT)  # in an epilogue, the sum that the kernel has just computed


def literal(number: Any, dtype: str = FLOAT) -> Operation:
    # As text, NaN equals itself and -0.0 differs from 0.0, which a cache key needs.
    return Operation("literal", (), dtype, float(np.float32(number)).hex() if dtype == FLOAT else int(number))


def combine(name: str, operands: Sequence[Formula], dtype: str) -> Formula:
    """An operation on formulas. Multiplying by 1 is dropped, and a product joins the sum that takes it."""
    if name == "multiply" and literal(1) in operands:
        first, second = operands
        return second if first == literal(1) else first
    if name == "add" and dtype == FLOAT:
        for product, addend in operands, operands[::-1]:
            if isinstance(product, Operation) and product.name == "multiply":
                return Operation("multiply_add", (*product.operands, addend), dtype)
    return Operation(name, tuple(operands), dtype)


def parts(formula: Formula) -> Iterator[Formula]:
    """The formula and all within it, with repeats."""
    yield formula
    if isinstance(formula, Operation):
        for operand in formula.operands:
            yield from parts(operand)


def views(formula: Formula) -> list[View]:
    return list(dict.fromkeys(part for part in parts(formula) if isinstance(part, View)))


def largest_view(formula: Formula) -> View:
    return max(views(formula), key=lambda view: view.distinct)


def is_interleaved(formula: Formula) -> bool:
    return any(view.interleaved for view in views(formula))


def instruction_count(formula: Formula) -> int:
    """Roughly the machine instructions that the formula takes for one vector."""
    return sum(cost_of(part.name) for part in parts(formula) if isinstance(part, Operation))


def moved(formula: Formula, change: Callable[[View], Formula]) -> Formula:
    """The formula with each of its views changed."""
    if isinstance(formula, View):
        return change(formula)
    if not formula.operands:
        return formula
    return Operation(
        formula.name, tuple(moved(operand, change) for operand in formula.operands), formula.dtype
    )


def with_given(epilogue: Formula, value: Formula) -> Formula:
    """The epilogue as an ordinary formula, of this value."""
    if isinstance(epilogue, Operation) and epilogue.operands:
        return epilogue._replace(operands=tuple(with_given(operand, value) for operand in epilogue.operands))
    return value if epilogue == GIVEN else epilogue


def linearize(formulas: Sequence[Formula], operands: list[View]) -> tuple[Code, list[int]]:
    """Instructions without repeats, and where each formula's result is. Views are appended to `operands`."""
    numbers: dict[Instruction, int] = {}
    positions: dict[View, int] = {}

    def visit(formula: Formula) -> int:
        if isinstance(formula, View):
            if formula not in positions:
                positions[formula] = len(operands)
                operands.append(formula)
            instruction = Instruction("load", (positions[formula],), formula.dtype)
        elif formula.name == "literal":
            instruction = Instruction("literal", (formula.literal,), formula.dtype)
        else:
            instruction = Instruction(formula.name, tuple(map(visit, formula.operands)), formula.dtype)
        return numbers.setdefault(instruction, len(numbers))

    results = [visit(formula) for formula in formulas]
    return tuple(numbers), results
