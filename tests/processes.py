"""Runs code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap


def run(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=120)
