import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from irc.cli.main import main

# Before any oracle is imported: no telemetry, TensorFlow's reference kernels, and no start-up chatter.
os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")

DIGITS = Path(__file__).parents[1] / "examples" / "digits" / "model.pb"


@pytest.fixture
def irc_command(tmp_path, monkeypatch):
    """Runs the program in an otherwise empty folder that holds the example as model.pb, and checks its status."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "model.pb")

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert status != 1 or "\nerror: " in "\n" + result.stderr
        assert "internal fault" not in result.stderr
        return result

    return run
