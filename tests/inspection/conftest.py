from tests.cli.conftest import irc_command  # noqa: F401
