"""Reusing memory must never show. Every expected value is plain NumPy."""

import numpy as np

x = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32)


def run(package, **more):
    package.run({"x": -x, **more})
    results = package.run({"x": x, **more})
    package.run({"x": 2 * x, **more})
    return results


def test_a_chain_runs_in_one_buffer(build):
    package = build("""graph(%x: float32[n,4]) {
        %a = exp(%x) %b = sin(%a) %c = cos(%b) %d = tanh(%c) %y = reduce_max(%d, axes=[0]) return %y }""")
    assert package.source.count("out=b.") == 1
    np.testing.assert_array_equal(run(package)["y"], np.tanh(np.cos(np.sin(np.exp(x)))).max(0))


def test_a_view_keeps_its_buffer_alive(build):
    package = build(
        """graph(%x: float32[4,4]) {
        %a = exp(%x) %view = transpose(%a, perm=[1,0]) %b = sin(%a) %c = cos(%x) %d = mul(%b, %c)
        %y = add(%d, %view) return %y }""",
        level=0,
    )
    np.testing.assert_array_equal(run(package)["y"], np.sin(np.exp(x)) * np.cos(x) + np.exp(x).T)


def test_outputs_share_memory_with_nothing(build):
    package = build("""graph(%x: float32[4,4]) {
        %w = constant float32[2] [1, 2] %a = exp(%x) %t = transpose(%a, perm=[1,0])
        return %x as "same", %w, %a, %a as "twin", %t }""")
    results = run(package)
    arrays = [x, *results.values()]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    assert all(array.flags.writeable for array in arrays)
    np.testing.assert_array_equal(results["t"], np.exp(x).T)


def test_loop_state_survives_the_next_iteration(build):
    package = build("""graph(%x: float32[4,4]) {
        %zero = constant int64[] 0 %one = constant int64[] 1 %five = constant int64[] 5 %outer = cos(%x)
        %n, %y, %z = while(%zero, %x, %outer)
          (%i: int64[], %a: float32[4,4], %b: float32[4,4]) { %more = less(%i, %five) yield %more }
          (%i: int64[], %a: float32[4,4], %b: float32[4,4]) {
            %j = add(%i, %one) %s = sin(%a) %t = add(%s, %outer) %u = add(%t, %b) yield %j, %u, %a }
        return %y, %z }""")
    a, b = x, np.cos(x)
    for _ in range(5):
        a, b = np.sin(a) + np.cos(x) + b, a
    np.testing.assert_equal(run(package), {"y": a, "z": b})


def test_a_branch_may_yield_an_outer_buffer(build):
    package = build("""graph(%x: float32[4,4], %c: bool[]) {
        %a = exp(%x) %r = if(%c) { yield %a } { %n = neg(%a) yield %n }
        %b = sin(%x) %d = cos(%b) %y = add(%r, %d) return %y }""")
    for flag, sign in ((True, 1), (False, -1)):
        np.testing.assert_array_equal(run(package, c=flag)["y"], sign * np.exp(x) + np.cos(np.sin(x)))


def test_parts_are_computed_inside_their_concatenation(build):
    package = build("""graph(%x: float32[n,4]) {
        %a = exp(%x) %b = sin(%x) %all = concat(%a, %x, %b, %b, axis=1) %y = neg(%all) return %y }""")
    assert "k.concat" not in package.source
    np.testing.assert_array_equal(run(package)["y"], -np.hstack([np.exp(x), x, np.sin(x), np.sin(x)]))


def test_data_dependent_sizes_need_no_plan(build):
    package = build("""graph(%x: float32[4,4]) {
        %zero = constant float32[] 0 %mask = greater(%x, %zero) %at = nonzero(%mask)
        %picked = gather_nd(%x, %at) %a = sqrt(%picked) %y = neg(%a) return %y }""")
    np.testing.assert_array_equal(run(package)["y"], -np.sqrt(x[x > 0]))


def test_a_loop_fills_its_own_copy_in_place(build):
    package = build("""graph(%x: float32[4,4]) {
        %zero = constant int64[1] 0 %one = constant int64[1] 1 %three = constant int64[] 3 %row = constant float32[4] 9
        %n, %y = while(%zero, %x)
          (%i: int64[1], %a: float32[4,4]) { %k = squeeze(%i, axes=[0]) %more = less(%k, %three) yield %more }
          (%i: int64[1], %a: float32[4,4]) { %j = add(%i, %one) %b = scatter_nd(%a, %i, %row) yield %j, %b }
        return %y, %x as "same" }""")
    before = x.copy()
    assert "scatter_nd_in_place" in package.source
    np.testing.assert_equal(run(package), {"y": np.vstack([np.full((3, 4), 9), before[3:]]), "same": before})
