import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.spark

AFTER_A_REHEARSAL = """
import gc
from datetime import timedelta
from numba.core.dispatcher import Dispatcher
from stream_ad import Fusion
from stream_ad.alerts import Alerter
from stream_ad.engine import Engine, Fields, Options
from stream_ad_connectors.spark.compiling import rehearse
from tests.engine.helpers import events

def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {(kernel.__name__, len(kernel.signatures)) for kernel in kernels}

frame = events(range(5000), [step % 7 + 100 * (step == 4000) for step in range(5000)], ["a"] * 5000)
minute, fields = timedelta(minutes=1), Fields.of(frame.schema)
engine = Engine(Fusion(), Alerter(), fields, Options(True, minute, minute, rates=("x",), silence=False))
rehearse(engine, fields)
before = loaded()
engine.process(frame)
engine.take_over("a", engine.hand_over("a"))
engine.finish(["a"])
assert loaded() == before, loaded() - before
"""


def test_a_rehearsal_leaves_no_kernel_to_compile(adapter, request):
    subprocess.run([sys.executable, "-c", AFTER_A_REHEARSAL], check=True, cwd=request.config.rootpath)


def test_one_worker_compiles_while_the_others_wait(adapter, monkeypatch, tmp_path):
    from stream_ad_connectors.spark import compiling

    steps = []

    def rehearse(*_):
        time.sleep(0.2)
        steps.append("compiled")

    def work(_):
        compiling.compile_once(list, None, "a job")
        steps.append("scored")

    monkeypatch.setattr(compiling.SparkFiles, "getRootDirectory", lambda: tmp_path)
    monkeypatch.setattr(compiling, "rehearse", rehearse)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert steps == ["compiled", "scored", "scored", "scored"]
