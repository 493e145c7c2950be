"""From a source to sinks: the run loop, its checkpoints and those who watch it."""

from stream_ad.pipeline.checkpoints import Mark
from stream_ad.pipeline.output import Observer, Output
from stream_ad.pipeline.partition import Partition
from stream_ad.pipeline.pipeline import Pipeline
from stream_ad.pipeline.summary import Summary

__all__ = ["Mark", "Observer", "Output", "Partition", "Pipeline", "Summary"]
