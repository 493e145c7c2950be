"""Keeps bad records when nobody said where they should go."""

import logging
import os
import tempfile

from stream_ad.pipeline.output import Output
from stream_ad.pipeline.summary import Summary

log = logging.getLogger("stream_ad")

SHOWN = 5  # Enough to see what is wrong, without burying every other message.
_EXCERPT = 120  # Characters of a record: about a line.


class Strays:
    """Logs the first few, and appends all to a temporary file that only this user can read."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._shown = 0

    def observe(self, output: Output) -> None:
        if output.rejects.is_empty():
            return
        if self._summary.strays is None:
            descriptor, self._summary.strays = tempfile.mkstemp(".jsonl", "stream-ad-dead-letters-")
            os.close(descriptor)
            log.warning("bad records go to %s (--dead-letters chooses the place)", self._summary.strays)
        with open(self._summary.strays, "ab") as file:  # noqa: PTH123
            output.rejects.write_ndjson(file)
        for origin, place, cause, record in output.rejects.head(SHOWN - self._shown).iter_rows():
            log.warning("%s:%s: %s: %s", origin, place, cause, (record or "")[:_EXCERPT])
            self._shown += 1
