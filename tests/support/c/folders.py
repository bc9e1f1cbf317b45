"""Builds a C folder, and programs that use it."""

import subprocess

from tests.support.c.batches import SANITIZED, STRICT, need


def call(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, errors="replace", timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def make(folder, *arguments, flags=SANITIZED):
    need("make", "gcc")
    call("make", "-j2", "CC=gcc", f"CFLAGS={' '.join((*STRICT, *flags))}", *arguments, cwd=folder)


def run_c(source, *folders, flags=SANITIZED):
    """What a program prints that is linked with the folders' static libraries."""
    place = folders[0].parent
    (place / "main.c").write_text(source)
    libraries = [library for folder in folders for library in (f"-I{folder}", *folder.glob("build/*.a"))]
    call("gcc", "-std=c11", *STRICT, *flags, "main.c", *libraries, "-lm", "-pthread", "-o", "main", cwd=place)
    return call("./main", folders[0] / "weights.bin", cwd=place)
