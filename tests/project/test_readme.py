"""The README's snippets run as written, in order, in one empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# These need a server, or never end.
NOT_RUN = re.compile(r"kafka://|https?://|--follow|--serve|--port|tail -f", re.IGNORECASE)


def commands(markdown):
    """The Python blocks, and the shell lines that call stream-ad, each as a command."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL):
        if language == "python" and not NOT_RUN.search(block):
            yield [sys.executable, "-c", block]
        elif language == "sh":
            for line in block.replace("\\\n", "").replace("uv run ", "").splitlines():
                if re.search(r"(^|\| *)stream-ad ", line) and not NOT_RUN.search(line):
                    yield ["bash", "-o", "pipefail", "-c", line]


def test_snippets(tmp_path):
    found = list(commands((ROOT / "README.md").read_text(encoding="utf-8")))
    assert {command[0] for command in found} == {"bash", sys.executable}
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    for command in found:
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"


def test_every_example_is_named_in_a_test():
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert not [path.name for path in (ROOT / "examples").rglob("*.py") if path.stem not in tests]
