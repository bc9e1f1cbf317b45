"""Runs a generated package."""

import irc


def load(report):
    package = irc.load_package(report.out)
    return lambda feeds: list(package.run(feeds).values())
