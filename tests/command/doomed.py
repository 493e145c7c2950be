"""`python doomed.py STEPS ARGUMENT...` is the command, killed with SIGKILL after so many steps.

A step is a call or return in the code that reads, writes or checkpoints. If it lives, it prints how many
steps it took.
"""

import os
import signal
import sys

from stream_ad.command import main

WATCHED = (os.path.join("stream_ad", "pipeline"), os.path.join("stream_ad_connectors", "files"))  # noqa: PTH118


def count_steps(limit):
    steps = [0]

    def step(frame, event, argument):
        if steps[0] or frame.f_code.co_qualname == "Loop.run":
            steps[0] += any(folder in frame.f_code.co_filename for folder in WATCHED)
            if steps[0] == limit:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(step)
    return steps


if __name__ == "__main__":
    steps = count_steps(int(sys.argv.pop(1)))
    try:
        main()
    finally:
        print(steps[0])
