"""Parses the pieces of IR text that name no value: dimensions, types, attributes and tensors."""

from __future__ import annotations

import base64
import math
import types
import typing
from typing import Any

import numpy as np

from irc.ir import dims
from irc.ir.dims import Dim
from irc.ir.errors import suggest
from irc.ir.text.tokens import Tokens
from irc.ir.types import MAX_RANK, Array, DType, SequenceType, TensorType, Type

_DTYPES = {str(dtype): dtype for dtype in DType}
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}
# The parser recurses into brackets, and must stay within Python's recursion limit.
_MAX_DEPTH = 48


def parse_dim(tokens: Tokens, depth: int = 0) -> Dim:
    def factor() -> Dim:
        if tokens.kind == "number":
            return tokens.natural()
        if tokens.kind == "string":
            return dims.symbol(tokens.string())
        name = tokens.advance() if tokens.kind == "word" else tokens.unexpected("a size")
        if name not in dims.FUNCTIONS:
            return dims.symbol(name)
        if depth > _MAX_DEPTH:
            tokens.fail("the size is nested too deeply")
        arguments = tokens.enclosed("(", lambda: parse_dim(tokens, depth + 1), ")")
        if len(arguments) < 2 or (name in ("floordiv", "mod") and (len(arguments) > 2 or arguments[1] == 0)):
            tokens.fail(f"{name} is not defined for {arguments}")
        return dims.FUNCTIONS[name](*arguments)

    terms: list[Dim] = []
    while not terms or tokens.text in ("+", "-"):
        term: Dim = -1 if tokens.text in ("+", "-") and tokens.advance() == "-" else 1
        term *= factor()
        while tokens.accept("*"):
            term *= factor()
        terms.append(term)
    return dims.total(terms)


def _parse_dtype(tokens: Tokens) -> DType:
    if tokens.text not in _DTYPES:
        tokens.fail(f"expected an element type, found {tokens.text[:40]!r}{suggest(tokens.text, _DTYPES)}")
    return _DTYPES[tokens.advance()]


def _parse_shape(tokens: Tokens) -> list[Dim | None]:
    shape = tokens.enclosed("[", lambda: None if tokens.accept("?") else parse_dim(tokens), "]")
    if len(shape) > MAX_RANK or any(isinstance(size, int) and not 0 <= size < 2**63 for size in shape):
        tokens.fail(f"a shape has at most {MAX_RANK} sizes, each from 0 to 2**63 - 1")
    return shape


def parse_type(tokens: Tokens) -> Type:
    if not tokens.accept("sequence"):
        return TensorType(_parse_dtype(tokens), _parse_shape(tokens))
    tokens.expect("<")
    sequence = SequenceType(_parse_dtype(tokens), _parse_shape(tokens) if tokens.text == "[" else None)
    tokens.expect(">")
    return sequence


def _parse_scalar(tokens: Tokens) -> Any:
    negative = tokens.accept("-")
    if tokens.text in _WORDS and not (negative and tokens.text != "inf"):
        value = _WORDS[tokens.advance()]
    elif tokens.text.isdigit():
        value = tokens.natural()
    else:
        value = float(tokens.take("number"))
    return -value if negative and value is not None else value


def parse_attribute(tokens: Tokens, name: str, annotation: Any) -> Any:
    """A value of the annotated type."""
    try:
        return _conform(_parse_literal(tokens, 0), annotation)
    except ValueError:
        wanted = annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")
        tokens.fail(f"attribute {name} must be {wanted}")


def _parse_literal(tokens: Tokens, depth: int) -> Any:
    if tokens.text == "[" and depth < _MAX_DEPTH:
        return tuple(tokens.enclosed("[", lambda: _parse_literal(tokens, depth + 1), "]"))
    if tokens.kind == "string":
        return tokens.string()
    if tokens.text in _DTYPES:
        dtype = _parse_dtype(tokens)
        return TensorType(dtype, _parse_shape(tokens)) if tokens.text == "[" else dtype
    return parse_type(tokens) if tokens.text == "sequence" else _parse_scalar(tokens)


def _conform(value: Any, annotation: Any) -> Any:
    origin, options = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        for option in options[:-1]:
            try:
                return _conform(value, option)
            except ValueError:
                continue
        return _conform(value, options[-1])
    if origin is tuple and isinstance(value, tuple):
        items = options[:1] * len(value) if options[-1] is ... else options
        return tuple(_conform(item, kind) for item, kind in zip(value, items, strict=True))
    if annotation is float and type(value) is int:
        return float(value)
    if annotation is bytes and type(value) is str:
        return base64.b64decode(value, validate=True)
    if type(value) is annotation or (origin is typing.Literal and value in options):
        return value
    raise ValueError


def parse_tensor(tokens: Tokens, weights: Array | None) -> tuple[Array, DType]:
    """A static type followed by its elements. `weights` holds the bytes that `@offset` refers to."""
    dtype, shape = _parse_static_type(tokens)
    try:
        with np.errstate(over="raise"):
            if not tokens.accept("broadcast"):
                return _parse_elements(tokens, dtype, shape, weights), dtype
            stored = _parse_elements(tokens, *_parse_static_type(tokens), weights)
            return np.broadcast_to(stored, shape), dtype
    except (ValueError, ArithmeticError) as error:
        tokens.fail(f"the data does not make a {TensorType(dtype, shape)}: {error}")


def _parse_static_type(tokens: Tokens) -> tuple[DType, list[int]]:
    dtype, shape = _parse_dtype(tokens), _parse_shape(tokens)
    return dtype, [size if isinstance(size, int) else tokens.fail("a constant's shape is static") for size in shape]


def _parse_elements(tokens: Tokens, dtype: DType, shape: list[int], weights: Array | None) -> Array:
    if tokens.text == "...":
        tokens.fail("this constant was left out when printing; write the module with --target ir")
    if tokens.kind == "string":
        return np.frombuffer(base64.b64decode(tokens.string(), validate=True), dtype.numpy).reshape(shape)
    if tokens.accept("@"):
        if weights is None:
            tokens.fail("this constant lies in a weights file; open the text with irc.ir.read")
        start = tokens.natural()
        return weights[start : start + math.prod(shape) * dtype.numpy.itemsize].view(dtype.numpy).reshape(shape)

    def element() -> Any:
        value = _parse_scalar(tokens)
        allowed = (bool,) if dtype == DType.BOOL else (int,) if dtype.is_integer else (int, float)
        if type(value) not in allowed:
            raise ValueError(f"{value} is no {dtype}")
        return value

    if tokens.text == "[":
        return np.array(tokens.enclosed("[", element, "]"), dtype.numpy).reshape(shape)
    return np.broadcast_to(np.array(element(), dtype.numpy), shape)
