from irc.backends.program.cleanup import forward_copies, remove_dead_steps
from tests.support.programs import check


def test_only_outputs_and_checks_keep_steps_alive():
    check(
        remove_dead_steps,
        """
        k = let(size(n + 1))
        m = let(size(2*n))
        assert op.less(size(m), size(9)), "too long"
        if flag:
            y = temp(float32[k])
            y = map(float32(0.0))
        return x
        """,
        """
        m = let(size(2*n))
        assert op.less(size(m), size(9)), "too long"
        return x
        """,
    )


def test_a_kernel_writes_straight_into_a_join():
    check(
        forward_copies,
        """
        part = temp(float32[2, 3])
        part = call.softmax(x)
        joined = temp(float32[2, 6])
        joined[0, [2, 3], [6, 1]] = map(x)
        joined[3, [2, 3], [6, 1]] = map(part)
        return joined
        """,
        """
        joined = temp(float32[2, 6])
        joined[3, [2, 3], [6, 1]] = call.softmax(x)
        joined[0, [2, 3], [6, 1]] = map(x)
        return joined
        """,
    )


def test_a_copy_stays_where_the_kernel_needs_dense_rows():
    check(
        forward_copies,
        """
        part = temp(float32[2, 3])
        part = call.softmax(x)
        spread = temp(float32[2, 6])
        spread[0, [2, 3], [6, 2]] = map(part)
        return spread
        """,
    )


def test_a_copy_stays_where_its_source_is_read_again():
    check(
        forward_copies,
        """
        part = temp(float32[2, 3])
        part = call.softmax(x)
        joined = temp(float32[2, 6])
        joined[3, [2, 3], [6, 1]] = map(part)
        return joined, part
        """,
    )


def test_a_copy_stays_where_its_place_is_known_too_late():
    check(
        forward_copies,
        """
        part = temp(float32[2, 3])
        part = call.softmax(x)
        k = let(size(n + 3))
        joined = temp(float32[2, k])
        joined[0, [2, 3], [k, 1]] = map(part)
        return joined
        """,
    )
