import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from irc.cli.main import COMMANDS

IRC = [sys.executable, "-m", "irc"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs terminals, signals and resource limits")


def test_the_summary(irc_command):
    result = irc_command("compile", "model.pb", "--compress", "float16")
    rows = dict(line.split(None, 1) for line in result.stdout.splitlines())
    assert list(rows) == ["input", "output", "ops", "weights", "wrote", "call"]
    assert rows["input"] == "image: float32[batch, 16, 16, 1]"
    assert rows["weights"].endswith("% saved)")
    assert not result.stderr


@posix_only
def test_progress_shows_on_a_terminal_and_leaves_no_trace(irc_command):
    controller, terminal = os.openpty()
    with subprocess.Popen([*IRC, "compile", "model.pb", "-O0"], stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        shown = b""
        while not shown.endswith(b"\r\x1b[K") or b"compiling" not in shown:
            shown += os.read(controller, 4096)
    os.close(controller)
    assert b"reading model.pb..." in shown
    assert b"\n" not in shown


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(irc_command, name):
    assert f"irc {name}" in irc_command(name, "--help").stdout.partition("Example")[2]


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if "__pycache__" not in path.parts}


@posix_only
@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))", "error: cannot write model_numpy"),
        ("package.write_weights = lambda *_: signal.raise_signal(signal.SIGINT)", "Aborted"),
        ("package.write_weights = lambda *_: signal.raise_signal(signal.SIGTERM)", "Aborted"),
    ],
    ids=["full disk", "ctrl-c", "terminated"],
)
def test_an_interrupted_program_leaves_the_earlier_result(irc_command, plugin, message):
    irc_command("compile", "model.pb")
    Path("trouble.py").write_text(f"import signal\nfrom irc.backends.numpy import package\n{plugin}")
    before = snapshot()
    ended = subprocess.run(
        [*IRC, "compile", "model.pb", "-O0", "--plugin", "trouble.py"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert (ended.returncode, snapshot()) == (1, before)
    assert message in ended.stderr
    assert "Traceback" not in ended.stderr
