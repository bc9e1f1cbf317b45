import numpy as np
import pytest

from tests.support.c.batches import WIDEST, need


@pytest.mark.slow
def test_the_commands_know_the_c_target(irc_command):
    need("gcc")
    assert "make -C ./model_c" in irc_command("compile", "model.pb", "--target", "c", "--isa", WIDEST).stdout
    irc_command("run", "model_c", "--seed", "0", "-o", "c.npz")
    irc_command("run", "model.pb", "--seed", "0", "-o", "numpy.npz")
    np.testing.assert_allclose(np.load("c.npz")["probabilities"], np.load("numpy.npz")["probabilities"], atol=1e-5)
    assert "its C library" in irc_command("verify", "model.pb", "--target", "c", "--isa", WIDEST).stdout


@pytest.mark.parametrize(("target", "call"), [("c", "call.convolve("), ("numpy", "call.")])
def test_the_program_can_be_printed(irc_command, target, call):
    printed = irc_command("compile", "model.pb", "--target", target, "--print-after", "plan-memory").output
    assert "def program(image: float32[batch, 16, 16, 1]):" in printed
    assert call in printed
    assert "slot=0" in printed
