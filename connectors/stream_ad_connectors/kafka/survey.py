"""A look at the input before a group starts: can it be scored, and how do producers place their series?"""

import logging

from aiokafka import ConsumerRecord

from stream_ad.connector import RECORD_KEY, Chunk
from stream_ad.decoding import Decoder
from stream_ad_connectors.kafka.job import Job
from stream_ad_connectors.kafka.merge import identify
from stream_ad_connectors.kafka.placement import PARTITIONERS, home
from stream_ad_connectors.kafka.reader import Reader

SAMPLE_MESSAGES = 500
"""From each end of each partition."""
LISTEN_SECONDS = 0.5
"""How long to wait for more after the first messages, which say little about placement."""

log = logging.getLogger("stream_ad")


def sample(reader: Reader, job: Job, decoder: Decoder) -> list[ConsumerRecord]:
    """Messages from which `decoder` has chosen its fields, or none if the run ends first.

    No group starts before that, so a misspelt field does not commit good input as dead letters.
    """
    messages: list[ConsumerRecord] = []

    def consider(more: list[ConsumerRecord]) -> None:
        messages.extend(more)
        if more and not decoder.choice:
            rejects = decoder.decode(Chunk(job.messages.to_records(more), None)).rejects
            if not (decoder.choice or job.end) and len(messages) == len(more):
                log.warning("no message so far can be scored: %s", rejects["cause"][0])

    consider(_both_ends(reader, job))
    if job.end:
        if messages:
            decoder.finish()
        return messages
    if len(messages) < SAMPLE_MESSAGES or not decoder.choice:
        reader.limits = {}
        if not decoder.choice:
            log.info("waiting for messages on %s", job.address.topic)
        while not decoder.choice:
            if job.pipeline.stopping.is_set():
                return []
            consider(reader.listen(LISTEN_SECONDS))
            job.report()
        consider(reader.listen(LISTEN_SECONDS))
    return messages


def fitting_partitioners(messages: list[ConsumerRecord], job: Job, decoder: Decoder) -> list[str]:
    """Those that would have placed every message where it is. None, unless message keys name the series."""
    records = job.messages.to_records(messages)
    found = identify(decoder, records)
    if RECORD_KEY not in records or found["key"].ne_missing(records[RECORD_KEY]).filter(found["sound"]).any():
        return []
    places = {(messages[row].key, messages[row].partition) for row in found["sound"].arg_true()}
    return [
        name
        for name in PARTITIONERS
        if all(key is not None and home(key, len(job.start), name) == place for key, place in places)
    ]


def _both_ends(reader: Reader, job: Job) -> list[ConsumerRecord]:
    first, last = (reader.offsets(job.start, at) for at in ("earliest", "latest"))
    messages: dict[tuple[int, int], ConsumerRecord] = {}
    for starts in (job.start, {each: max(first[each], last[each] - SAMPLE_MESSAGES) for each in last}):
        reader.limits = {each: min(last[each], starts[each] + SAMPLE_MESSAGES) for each in last}
        reader.follow(starts)
        messages |= {(message.partition, message.offset): message for message in reader.drain()}
    return list(messages.values())
