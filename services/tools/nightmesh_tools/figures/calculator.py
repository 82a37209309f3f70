"""Arithmetic on numbers alone."""

import ast
import math
import re

from simpleeval import DEFAULT_OPERATORS, InvalidExpression, SimpleEval

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1 import tools_pb2 as pb

ARITHMETIC = re.compile(r"[\d\s.+*/%()-]{1,1000}")
SYMBOLS = str.maketrans({"×": "*", "x": "*", "÷": "/", "^": "**"})
THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
PERCENT = re.compile(r"%(?!\s*[\d(])")
HINT = "Give numbers and + - * / ^ ( ), such as (12 + 30) * 1.2."


def calculate(request: pb.CalculateRequest) -> pb.CalculateResponse:
    expression = THOUSANDS.sub("", request.expression).translate(SYMBOLS).strip()
    require(ARITHMETIC.fullmatch(expression), "That is not arithmetic of up to 1,000 characters.", HINT)
    # A power of whole numbers could take hours. One of floats overflows at once.
    evaluator = SimpleEval(operators={**DEFAULT_OPERATORS, ast.Pow: math.pow})
    try:
        value = evaluator.eval(PERCENT.sub("/100", expression))
        return pb.CalculateResponse(value=str(value) if isinstance(value, int) else f"{value:.12g}")
    except (ArithmeticError, InvalidExpression, RecursionError, SyntaxError, TypeError, ValueError) as error:
        raise MeshError(Reason.BAD_REQUEST, f"That cannot be worked out: {error}.", HINT) from None
