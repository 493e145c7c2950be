import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed(example):
    return subprocess.run(
        [sys.executable, EXAMPLES / example], capture_output=True, text=True, check=True
    ).stdout


def test_the_river_loop_finds_the_spike_and_the_slow_release():
    closed = [line.split() for line in printed("river_alarms.py").splitlines() if "closed" in line]
    assert [(words[2], words[3], words[-1]) for words in closed] == [
        ("2026-03-04", "02:00:00", "spike"),
        ("2026-03-05", "03:00:00", "level"),
    ]


def test_a_detector_of_ones_own_finds_the_demos_spike():
    assert "api-1 2026-03-13 14:10:00 latency_ms 454" in printed("own_detector.py")
