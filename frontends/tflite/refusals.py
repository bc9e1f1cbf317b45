"""The operators that irc does not lower, and why."""

from __future__ import annotations

from irc.frontends.tflite.model import Operator

_NO_KERNEL = "LiteRT has no kernel for it either"
_STRINGS = "it works on strings"
_STABLEHLO = "of StableHLO, only composites and the elementwise operators that LiteRT runs are read"
_OTHER_STABLEHLO = """
    ABS BROADCAST_IN_DIM CASE CBRT CLAMP COMPARE CONCATENATE CONVERT CONVOLUTION COSINE CUSTOM_CALL DIVIDE DOT_GENERAL
    DYNAMIC_SLICE DYNAMIC_UPDATE_SLICE EXPONENTIAL FLOOR GATHER IOTA LOG LOGISTIC NEGATE OR PAD POWER REDUCE
    REDUCE_WINDOW REMAINDER RESHAPE RNG_BIT_GENERATOR RSQRT SCATTER SELECT SLICE SORT SUBTRACT TANH TRANSPOSE WHILE
"""

REFUSED = {
    **dict.fromkeys(("CALL", "CONCAT_EMBEDDINGS", "PLACEHOLDER_FOR_GREATER_OP_CODES"), _NO_KERNEL),
    **dict.fromkeys(("HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE", "SKIP_GRAM"), _STRINGS),
    **dict.fromkeys((f"STABLEHLO_{name}" for name in _OTHER_STABLEHLO.split()), _STABLEHLO),
    **dict.fromkeys(("DILATE", "REDUCE_WINDOW"), _STABLEHLO),
    "CUSTOM": "a custom operator with no name",
    "DELEGATE": "it stands for code that was compiled for an accelerator",
    "LSH_PROJECTION": "it hashes the bytes of its input",
}
"""The reason for each builtin operator that has no lowering."""


def refusal(operator: Operator) -> str:
    if not operator.is_custom:
        return REFUSED.get(operator.op, "it is newer than the schema that irc knows")
    if operator.op.startswith("Flex"):
        return "an op of TensorFlow itself; compile the model that the file was converted from"
    return "a custom operator"
