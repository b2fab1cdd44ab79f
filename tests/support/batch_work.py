"""Jobs for the runner's tests. Workers import them from here."""

import os
import signal


def count_calls(path, die_first=False):
    with path.open("a") as file:
        file.write("x")
    if die_first and path.read_text() == "x":
        os.kill(os.getpid(), signal.SIGKILL)
    return len(path.read_text())


def fail():
    raise ValueError("a bad scene")
