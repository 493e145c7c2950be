import re

import pytest

from stream_ad.demo import SPIKE, generate

pytestmark = pytest.mark.spark


def test_the_example_finds_the_spike_and_scores_every_row(spark, tmp_path, capsys):
    from examples.spark_job import main

    main(spark, tmp_path)
    printed = capsys.readouterr().out
    assert re.search(rf"{SPIKE.start:%Y-%m-%d %H}.*{SPIKE.host}", printed)
    assert f" {len(generate())}|" in printed
