"""Expressions as an ONNX graph, in standard operators and double precision."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from linserve.expressions import Expression
from linserve.interop.export.formulas import Piecewise, outputs_of, title_of
from linserve.interop.export.inputs import LevelLookup, plain_number
from linserve.model import Model
from linserve.terms.levels import spelled
from linserve.version import __version__

# Those of ONNX 1.12, so that older runtimes load the file too.
IR_VERSION = 8
OPSETS = {"": 17, "ai.onnx.ml": 3}
WIDEST_PADDED = 64
OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "/": "Div",
    "power": "Pow",
    "negative": "Neg",
    "abs": "Abs",
    "floor": "Floor",
    "log": "Log",
    "exp": "Exp",
    "sum": "Sum",
    "greatest": "Max",
    "=": "Equal",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "and": "And",
    "or": "Or",
    "not": "Not",
    "is_blank": "IsNaN",
}
MEANINGS = {
    "number": "A number. NaN is a gap.",
    "date": "Days since 1970-01-01 in UTC, with the time as a fraction. NaN is a gap.",
    "category": "A level. An empty text is a gap.",
}


def onnx_model(model: Model) -> ModelProto:
    card = model.card
    graph = _Graph([column.name for column in card.inputs])
    outputs: list[Any] = []
    for name, formula in outputs_of(model).items():
        is_label = card.family.has_classes and not outputs
        outputs.append(_tensor(graph.output(name, formula), is_label))
    inputs = [_tensor(c.name, c.type == "category", MEANINGS[c.type]) for c in card.inputs]
    return helper.make_model(
        helper.make_graph(graph.nodes, card.name, inputs, outputs, graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="linserve",
        producer_version=__version__,
        model_version=card.version or 0,
        doc_string=title_of(model),
    )


def _tensor(name: str, is_text: bool, meaning: str = "") -> Any:
    return helper.make_tensor_value_info(name, TensorProto.STRING if is_text else TensorProto.DOUBLE, ["N"], meaning)


class _Graph:
    """Its methods add nodes, and return the name of the tensor that holds the result."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken = set(inputs)
        self._values: dict[Expression, str] = {}
        self._made: dict[Any, str] = {}

    def output(self, name: str, formula: Expression) -> str:
        self.nodes.append(helper.make_node("Identity", [self._value(formula)], [name := self._unused(name)]))
        return name

    def _value(self, formula: Expression) -> str:
        if formula not in self._values:
            self._values[formula] = self._build(formula, [self._value(operand) for operand in formula.operands])
        return self._values[formula]

    def _build(self, formula: Expression, operands: list[str]) -> str:
        match formula.operation:
            case "constant":
                return self._constant(formula.data)
            case "label":
                return self._constant(spelled(formula.data))
            case "number" | "number, not text" | "date":
                return str(formula.data)
            case "named" | "score" | "flushed":
                return operands[0]
            case "level":
                return self._level(formula.data)
            case "is_level":
                return self._node("GreaterOrEqual", operands[0], self._constant(0.0))
            case "*":
                return self._product(formula, operands)
            case "all":
                return reduce(lambda left, right: self._node("And", left, right), operands)
            case "case":
                undefined = "" if formula.operands[1].operation == "label" else math.nan
                result = operands.pop() if len(operands) % 2 else self._constant(undefined)
                for condition, value in reversed(list(zip(operands[::2], operands[1::2], strict=True))):
                    result = self._node("Where", condition, value, result)
                return result
            case "piecewise":
                return self._piecewise(formula.data, operands)
            case operation:
                return self._node(OPERATORS[operation], *operands)

    def _product(self, formula: Expression, operands: list[str]) -> str:
        weight = formula.operands[0]
        # onnxruntime drops a multiplication by whatever is 1 in single precision. Halving and doubling are exact.
        if weight.operation == "constant" and 0 < abs(weight.data - 1) < 1e-6:
            half = self._node("Mul", self._constant(weight.data / 2), operands[1])
            return self._node("Add", half, half)
        return self._node("Mul", *operands)

    def _level(self, levels: LevelLookup) -> str:
        """ONNX cannot trim or fold a text, so the usual spellings of each level are listed."""
        spellings = [form for text in levels.texts for form in (text, text.lower(), text.upper(), text.title())]
        width = max(map(len, levels.texts))
        # As a file pads them: after or before a separator, or to a fixed width.
        for text in levels.texts:
            spellings += [f" {text}", f"{text} ", f" {text} ", *([text.ljust(width)] if width <= WIDEST_PADDED else [])]
        for number in filter(None, map(plain_number, levels.texts)):
            spellings += [number, f"{number}0" if "." in number else f"{number}.0"]
        slots = levels.slots(dict.fromkeys(spellings))
        codes = {"keys_strings": tuple(slots), "values_int64s": tuple(slots.values()), "default_int64": -1}
        slot = self._node("LabelEncoder", levels.column.name, domain="ai.onnx.ml", **codes)
        return self._node("Cast", slot, to=TensorProto.DOUBLE)

    def _piecewise(self, piecewise: Piecewise, positions: list[str]) -> str:
        knots, table = piecewise
        entry: str | None = None
        monomials: list[list[str]] = [[]]
        for position, own, size in zip(positions, knots, table.shape, strict=False):
            index = self._interval(position, own) if own else self._index(position, size)
            entry = self._node("Add", self._node("Mul", entry, self._constant(size)), index) if entry else index
            if own:
                distance = self._node("Sub", position, self._node("Gather", self._constant(own), index))
                monomials = [factors + more for factors in monomials for more in ([], [distance])]
        assert entry is not None
        terms = []
        for coefficients, factors in zip(table.reshape(-1, len(monomials)).T, monomials, strict=True):
            found = self._node("Gather", self._constant(coefficients), entry)
            terms.append(reduce(lambda left, right: self._node("Mul", left, right), factors, found))
        return self._node("Sum", *terms) if len(terms) > 1 else terms[0]

    def _interval(self, position: str, knots: tuple[float, ...]) -> str:
        """The count of inner knots that the position has reached."""
        column = self._node("Unsqueeze", position, self._constant([1]))
        reached = self._node(
            "Cast", self._node("GreaterOrEqual", column, self._constant(knots[1:])), to=TensorProto.DOUBLE
        )
        count = self._node("ReduceSum", reached, self._constant([1]), keepdims=0)
        return self._node("Cast", self._node("Min", count, self._constant(len(knots) - 2.0)), to=TensorProto.INT64)

    def _index(self, position: str, size: int) -> str:
        """A refused row's position may be anything, and must not make Gather fail."""
        index = self._node("Cast", position, to=TensorProto.INT64)
        return self._node("Clip", index, self._constant(0), self._constant(size - 1))

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        if (key := (operator, inputs, *attributes.items())) not in self._made:
            name = self._made[key] = self._unused(f"{operator}_{len(self._made)}")
            self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return self._made[key]

    def _constant(self, value: Any) -> str:
        array = np.array(value, object if isinstance(value, str) else None)
        if (key := value if isinstance(value, str) else (array.dtype, array.shape, array.tobytes())) not in self._made:
            name = self._made[key] = self._unused(f"constant_{len(self._made)}")
            self.constants.append(numpy_helper.from_array(array, name))
        return self._made[key]

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
