"""The C sources that go into a generated library, and the Python that a `--native` package needs to call one."""
