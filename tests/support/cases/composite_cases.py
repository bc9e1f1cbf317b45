"""The cases of `op_cases` with several nodes: signatures, computed sizes, control flow and sequences."""

import numpy as np

from tests.support.cases.case_builder import Case

_COUNTING = """
graph(%x: float32[n], %limit: {dtype}[]) {{
  %zero = constant {dtype}[] {start}
  %one = constant {dtype}[] 1
  %count, %y = while(%zero, %x) (%i: {dtype}[], %v: float32[n]) {{
    %more = less(%i, %limit)
    yield %more
  }} (%i: {dtype}[], %v: float32[n]) {{
    %next = add(%i, %one)
    %step = cast(%i, dtype=float32)
    %scaled = mul(%x, %step)
    %sum = add(%v, %scaled)
    yield %next, %sum
  }}
  return {results}
}}"""

_TEXTS = {
    "aliased-outputs": """
        graph(%x: float32[n], %unused: int32[2]) {
          %y = neg(%x)
          %c = constant float32[2] [1, 2]
          return %y as "first", %x as "copy", %y as "second", %c as "fixed"
        }""",
    "large-splat": """
        graph(%x: float32[300, 1]) { %c = constant float32[300, 200] 2  %y = add(%x, %c)  return %y }""",
    "reshape-to-computed-sizes": """
        graph(%x: float32[n, m, 4]) {
          %shape = shape(%x)
          %front = constant int64[2] [0, 1]
          %back = constant int64[2] [1, 0]
          %tail = constant int64[2] [2, 2]
          %kept = gather(%shape, %front)
          %swapped = gather(%shape, %back)
          %a = concat(%kept, %tail, axis=0)
          %b = concat(%swapped, %tail, axis=0)
          %heads = reshape(%x, %a)
          %mixed = reshape(%x, %b)
          return %heads, %mixed
        }""",
    "size-arithmetic": """
        graph(%x: float32[n, m]) {
          %shape = shape(%x)
          %zero = constant int64[] 0
          %one = constant int64[] 1
          %two = constant int64[] 2
          %m = gather(%shape, %one)
          %half = floor_div(%m, %two)
          %picks = range(%zero, %half, %one)
          %y = gather(%x, %picks, axis=1)
          return %y, %half
        }""",
    "transposed-products": """
        graph(%a: float32[4, n], %b: float32[3, 4], %c: float32[2, n, 4]) {
          %at = transpose(%a, perm=[1, 0])
          %bt = transpose(%b, perm=[1, 0])
          %ct = transpose(%c, perm=[0, 2, 1])
          %y = matmul(%at, %bt)
          %z = matmul(%c, %ct)
          return %y, %z
        }""",
    "magnitude-spectrum": "graph(%x: float32[n, 8]) { %f = rfft(%x, axis=1)  %y = abs(%f)  return %y }",
    "spectrum-round-trip": """
        graph(%x: float32[n, 6]) {
          %six = constant int64[] 6
          %half = rfft(%x, axis=1)
          %whole = fft(%half, axis=1)
          %again = ifft(%whole, axis=1)
          %y = irfft(%again, %six, axis=1)
          return %y
        }""",
    "bfloat16-inside": """
        graph(%x: float32[n]) { %b = cast(%x, dtype=bfloat16)  %y = cast(%b, dtype=float32)  return %y }""",
    "packed-int4": """
        graph(%scale: float32[]) {
          %bits = constant uint8[2, 2] [8, 247, 33, 90]
          %w = unpack(%bits, dtype=int4, padding=1)
          %y = dequantize(%w, %scale)
          return %y
        }""",
    "packed-bfloat16": """
        graph(%x: float32[n, 2]) {
          %bits = constant uint16[2] [16256, 49184]
          %narrow = unpack(%bits, dtype=bfloat16)
          %w = cast(%narrow, dtype=float32)
          %y = add(%x, %w)
          return %y
        }""",
    "int4-weights": """
        graph(%scale: float32[]) { %w = constant int4[3] [-8, 0, 7]  %y = dequantize(%w, %scale)  return %y }""",
    "if": """
        graph(%c: bool[], %x: float32[n]) {
          %outer = exp(%x)
          %y, %z, %k = if(%c) {
            %a = neg(%outer)
            %one = constant int32[] 1
            yield %a, %a, %one
          } {
            %both = concat(%x, %outer, axis=0)
            %two = constant int32[] 2
            yield %x, %both, %two
          }
          return %y, %z, %k
        }""",
    "while-with-growing-state-and-if": """
        graph(%x: float32[n]) {
          %enough = constant int64[1] [19]
          %little = constant float32[] 0.05
          %y, %same = while(%x, %x) (%v: float32[a], %w: float32[n]) {
            %size = shape(%v)
            %short = less(%size, %enough)
            %more = squeeze(%short, axes=[0])
            yield %more
          } (%v: float32[b], %w: float32[n]) {
            %total = reduce_sum(%v, axes=[0])
            %positive = greater(%total, %little)
            %part = if(%positive) { %flipped = neg(%x)  yield %flipped } { yield %w }
            %longer = concat(%v, %part, axis=0)
            yield %longer, %w
          }
          return %y, %same
        }""",
    "while-that-stops-early": """
        graph(%x: float32[]) {
          %zero = constant int64[] 0
          %one = constant int64[] 1
          %six = constant int64[] 6
          %ten = constant float32[] 10
          %true = constant bool[] true
          %count, %last, %y = while(%zero, %true, %x) (%i: int64[], %go: bool[], %v: float32[]) {
            %within = less(%i, %six)
            %more = and(%within, %go)
            yield %more
          } (%i: int64[], %go: bool[], %v: float32[]) {
            %next = add(%i, %one)
            %half = abs(%v)
            %thrice = add(%half, %ten)
            %grown = mul(%v, %thrice)
            %small = less(%half, %ten)
            yield %next, %small, %grown
          }
          return %y
        }""",
    "sequence-edits": """
        graph(%x: float32[n, 2], %y: float32[3, 2]) {
          %zero = constant int64[] 0
          %last = constant int64[] -1
          %pair = sequence_of(%x, %y)
          %negated = neg(%y)
          %three = sequence_insert(%pair, %negated, %zero)
          %two = sequence_erase(%three, %last)
          %length = sequence_length(%two)
          %item = sequence_at(%two, %last)
          %joined = sequence_concat(%two)
          return %length, %item, %joined
        }""",
    "sequence-as-a-stack": """
        graph(%x: float32[n, 2], %y: float32[3, 2], %at: int64[]) {
          %last = constant int64[] -1
          %three = sequence_of(%x, %y, %x)
          %two = sequence_erase(%three, %last)
          %item = sequence_at(%two, %last)
          %joined = sequence_concat(%two)
          %columns = sequence_split(%x, axis=1)
          %stacked = sequence_concat(%columns, axis=1, stack=true)
          %rows = sequence_split(%x)
          %row = sequence_at(%rows, %at)
          return %item, %joined, %stacked, %row
        }""",
    "sequence-splits": """
        graph(%x: float32[n, 4]) {
          %sizes = constant int64[2] [1, 3]
          %one = constant int64[] 1
          %rows = sequence_split(%x)
          %stacked = sequence_concat(%rows, axis=1, stack=true)
          %parts = sequence_split(%x, %sizes, axis=1)
          %part = sequence_at(%parts, %one)
          %rest = sequence_erase(%parts, %one)
          %last = constant int64[] -1
          %swapped = sequence_insert(%rest, %part, %last)
          %joined = sequence_concat(%swapped, axis=1)
          return %stacked, %part, %joined
        }""",
    "sequence-in-a-loop": """
        graph(%x: float32[n]) {
          %three = constant int64[] 3
          %empty = sequence_empty(dtype=float32)
          %all, %last = while(%empty, %x) (%s: sequence<float32[n]>, %v: float32[n]) {
            %length = sequence_length(%s)
            %more = less(%length, %three)
            yield %more
          } (%s: sequence<float32[n]>, %v: float32[n]) {
            %longer = sequence_insert(%s, %v)
            %twice = add(%v, %v)
            yield %longer, %twice
          }
          %y = sequence_concat(%all, stack=true)
          return %y
        }""",
    "sequence-ports": """
        graph(%s: sequence<float32[2]>, %x: float32[2]) { %t = sequence_insert(%s, %x)  return %t }""",
}

COMPOSITE = [Case(name, text) for name, text in _TEXTS.items()]
COMPOSITE += [
    Case(
        f"while-{dtype}-from-{start}-to-{limit}",
        _COUNTING.format(dtype=dtype, start=start, results=results),
        {"limit": np.array(limit, dtype)},
    )
    for dtype, start, limit, results in [
        ("int64", 0, 4, "%y"),
        ("int32", 0, 3, "%y"),
        ("int64", 0, 0, "%y"),
        ("int32", 0, -2, "%y, %count"),
        ("int32", 0, 5, "%y, %count"),
        ("int64", 1, 4, "%y, %count"),
    ]
]
GUARD = 'graph(%x: float32[n], %ok: bool[]) { %y = guard(%x, %ok, message="not ok")  return %y }'
COMPOSITE.append(Case("guard", GUARD, {"ok": np.array(True)}))
