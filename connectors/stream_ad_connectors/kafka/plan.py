"""What a group's workers must agree on. The first decides, and it is kept beside every committed offset."""

import logging
from collections import defaultdict

import msgspec
import polars as pl
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from stream_ad.connector import CAUSE, RECORD_KEY
from stream_ad.decoding import Decoder
from stream_ad.errors import InputError, SettingsError
from stream_ad_connectors.kafka.cluster import Cluster
from stream_ad_connectors.kafka.group import committed
from stream_ad_connectors.kafka.job import Job
from stream_ad_connectors.kafka.merge import identify
from stream_ad_connectors.kafka.placement import PARTITIONERS, home
from stream_ad_connectors.kafka.reader import Reader
from stream_ad_connectors.kafka.writer import Writer

SAMPLE_MESSAGES = 500
"""From each end of each partition, to see how the producers place their series."""
SAMPLE_SECONDS = 1
"""How long to listen to a topic that was empty."""
_STRAY = "its series belongs on another partition; see the option `repartition`"

log = logging.getLogger("stream_ad")


class Plan(msgspec.Struct, frozen=True):
    partitions: int
    key: list[str]
    """The fields that name a series."""
    repartition: bool
    partitioners: list[str] = []
    """Those that explain where the sampled messages were. With none, no message is checked."""
    origin: int = 0
    """The offset at which this partition's models began to learn."""

    @classmethod
    def of(cls, entry: OffsetAndMetadata | None) -> "Plan | None":
        """There is none after a tool has reset the offsets."""
        try:
            return msgspec.json.decode(entry.metadata or "", type=cls) if entry else None
        except msgspec.DecodeError:
            return None

    def beside(self, offset: int, origin: int = 0) -> OffsetAndMetadata:
        return OffsetAndMetadata(
            offset, msgspec.json.encode(msgspec.structs.replace(self, origin=origin)).decode()
        )

    def reject_strays(
        self, partition: int, messages: list[ConsumerRecord], records: pl.DataFrame
    ) -> pl.DataFrame:
        """Set aside messages whose series is on another partition: here they would start a second model."""
        if not (self.partitioners and messages):
            return records
        strays = {key for key in {m.key for m in messages} if not self._placed(key, partition)}
        astray = pl.Series([m.key in strays for m in messages] if strays else [False] * len(messages))
        if self.key and self.key[0] in records:
            astray |= records[self.key[0]] != records[RECORD_KEY]
        if not astray.any():
            return records
        return records.with_columns(pl.col(CAUSE).fill_null(pl.when(astray).then(pl.lit(_STRAY))))

    def _placed(self, key: bytes | None, partition: int) -> bool:
        return key is not None and any(
            home(key, self.partitions, name) == partition for name in self.partitioners
        )


def agree(cluster: Cluster, job: Job) -> Plan | None:
    """The group's plan, or None if the run ends before the topic has shown a message."""
    partitions = cluster.partitions(job.address.topic)
    if plan := _stored(cluster, job, partitions):
        return _checked(plan, job, partitions)
    if not (plan := _decide(cluster, job, partitions)):
        return None
    # Of workers that start together, only the last to take this name can commit, so one plan wins.
    writer = cluster.run(Writer.start(cluster, job.name("plan")))
    if earlier := _stored(cluster, job, partitions):
        plan = earlier
    else:
        cluster.run(writer.commit([], job.group, _first_offsets(cluster, job, plan)))
    cluster.run(writer.stop())
    return _checked(plan, job, partitions)


def _stored(cluster: Cluster, job: Job, partitions: int) -> Plan | None:
    offsets = cluster.run(committed(cluster, job.group, job.address.topic, partitions))
    return next(filter(None, map(Plan.of, offsets.values())), None)


def _first_offsets(cluster: Cluster, job: Job, plan: Plan) -> dict[TopicPartition, OffsetAndMetadata]:
    topic = job.address.topic
    reset = cluster.run(committed(cluster, job.group, topic, plan.partitions))
    if not reset:
        if any(job.pipeline.partition(job.name(each)).restore(2**63) for each in range(plan.partitions)):
            raise InputError(
                f"{job.pipeline.settings.state} has snapshots of group {job.group}, but Kafka has no "
                "offsets for it: they expired or were deleted. Set them, or give a new --state folder"
            )
        log.info("group %s is new", job.group)
    offsets = {each: plan.beside(offset, origin=offset) for each, offset in job.start.items()}
    offsets |= {each: plan.beside(entry.offset) for each, entry in reset.items()}
    return {TopicPartition(topic, each): entry for each, entry in offsets.items()}


def _checked(plan: Plan, job: Job, partitions: int) -> Plan:
    wish, fix = job.address.options.repartition, "; to go on, name a new group with ?group="
    if [name.casefold() for name in plan.key] != [name.casefold() for name in job.pipeline.settings.key]:
        raise SettingsError(f"group {job.group} began with --key {','.join(plan.key) or 'unset'}{fix}")
    if wish not in (None, plan.repartition):
        raise SettingsError(f"group {job.group} began with repartition={str(plan.repartition).lower()}{fix}")
    if partitions != plan.partitions and not plan.repartition:
        raise InputError(
            f"{job.address.topic} has grown from {plan.partitions} to {partitions} partitions, "
            f"which parts series from their models{fix}"
        )
    return plan if wish is None else msgspec.structs.replace(plan, partitioners=[])


def _decide(cluster: Cluster, job: Job, partitions: int) -> Plan | None:
    """Repartition, unless the message key names the series and a usual partitioner placed every message."""
    key, wish = list(job.pipeline.settings.key), job.address.options.repartition
    if wish is not None or partitions == 1:
        return Plan(partitions, key, bool(wish))
    if not (messages := _sample(cluster, job)):
        return None
    records, decoder = job.messages.to_records(messages), Decoder(job.pipeline.settings)
    found = identify(decoder, records)
    sound = found["sound"] if found["sound"].any() else ~found["sound"]
    if RECORD_KEY in records and found["key"].eq_missing(records[RECORD_KEY]).filter(sound).all():
        places = defaultdict(set)
        for row in sound.arg_true():
            places[messages[row].key].add(messages[row].partition)
        fitting = [
            name
            for name in PARTITIONERS
            if all(
                key is not None and where == {home(key, partitions, name)} for key, where in places.items()
            )
        ]
        if fitting:
            return Plan(partitions, decoder.choice.keys if key and decoder.choice else key, False, fitting)
    return Plan(partitions, key, True)


def _sample(cluster: Cluster, job: Job) -> list[ConsumerRecord]:
    reader = Reader(cluster, job.address.topic)
    messages: list[ConsumerRecord] = []
    first, last = (reader.offsets(job.start, at) for at in ("earliest", "latest"))
    for starts in (job.start, {each: max(first[each], last[each] - SAMPLE_MESSAGES) for each in last}):
        reader.limits = {each: min(last[each], starts[each] + SAMPLE_MESSAGES) for each in last}
        reader.follow(starts)
        messages += reader.drain()
    if not job.end and len(messages) < SAMPLE_MESSAGES:
        reader.limits = {}
        if not messages:
            log.info("waiting for the first messages of %s", job.address.topic)
        while not messages and not job.pipeline.stopping.is_set():
            messages += reader.listen(SAMPLE_SECONDS / 4)
            job.report()
        messages += reader.listen(SAMPLE_SECONDS)
    reader.close()
    return messages
