"""Turn compiler command lines on stdin, each ending in its file, into a compilation database."""

import json
import os
import shlex
import sys

commands = map(shlex.split, sys.stdin)
entries = [{"directory": os.getcwd(), "file": argv[-1], "arguments": argv} for argv in commands]
print(json.dumps(entries, indent=1))
