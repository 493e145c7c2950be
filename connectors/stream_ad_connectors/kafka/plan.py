"""What a group's workers must agree on. The first decides, and it is kept beside every committed offset."""

import logging
import sys
from contextlib import closing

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
from stream_ad_connectors.kafka.placement import home
from stream_ad_connectors.kafka.reader import Reader, high_watermarks
from stream_ad_connectors.kafka.survey import fitting_partitioners, sample
from stream_ad_connectors.kafka.writer import Writer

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
    """The group's plan, or None if the run ends before the topic has a message to score."""
    partitions = cluster.partitions(job.address.topic)
    if plan := _stored(cluster, job, partitions):
        return _checked(plan, job, partitions)
    if not (plan := _decide(cluster, job)):
        return None
    # Of workers that start together, only the last to take this name can commit, so one plan wins.
    writer = cluster.run(Writer.start(cluster, job.name("plan")))
    if earlier := _stored(cluster, job, partitions):
        plan = earlier
    else:
        cluster.run(writer.commit([], job.group, _first_offsets(cluster, job, plan)))
        log.info("started the consumer group %s", job.group)
    cluster.run(writer.stop())
    return _checked(plan, job, partitions)


def _stored(cluster: Cluster, job: Job, partitions: int) -> Plan | None:
    offsets = cluster.run(committed(cluster, job.group, job.address.topic, partitions))
    return next(filter(None, map(Plan.of, offsets.values())), None)


def _first_offsets(cluster: Cluster, job: Job, plan: Plan) -> dict[TopicPartition, OffsetAndMetadata]:
    topic = job.address.topic
    reset = cluster.run(committed(cluster, job.group, topic, plan.partitions))
    names = map(job.name, range(plan.partitions))
    if not reset and any(job.pipeline.partition(name).restore(sys.maxsize) for name in names):
        raise InputError(
            f"{job.pipeline.settings.state} has snapshots of group {job.group}, but Kafka has no offsets "
            "for it: they expired or were deleted. Set them, or give a new --state folder"
        )
    offsets = {each: plan.beside(offset, origin=offset) for each, offset in job.start.items()}
    offsets |= {each: plan.beside(entry.offset) for each, entry in reset.items()}
    first = {TopicPartition(topic, each): entry for each, entry in offsets.items()}
    return first | _first_repartition_offsets(cluster, job, plan) if plan.repartition else first


def _first_repartition_offsets(
    cluster: Cluster, job: Job, plan: Plan
) -> dict[TopicPartition, OffsetAndMetadata]:
    """Past any copies that an earlier group of this name left behind."""
    topic = job.repartition_topic
    if cluster.ensure_topic(topic, plan.partitions) != plan.partitions:
        raise InputError(f"the topic {topic!r} must have {plan.partitions} partitions, as the input has")
    kept = cluster.run(committed(cluster, job.group, topic, plan.partitions))
    ends = high_watermarks(cluster, topic, plan.partitions)
    return {
        TopicPartition(topic, each): plan.beside(end, origin=end)
        for each, end in ends.items()
        if each not in kept
    }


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


def _decide(cluster: Cluster, job: Job) -> Plan | None:
    decoder, wish, partitions = (
        Decoder(job.pipeline.settings),
        job.address.options.repartition,
        len(job.start),
    )
    with closing(Reader(cluster, job.address.topic)) as reader:
        messages = sample(reader, job, decoder)
    if not (messages and decoder.choice):
        return None
    key = decoder.choice.keys if job.pipeline.settings.key else []
    if wish is not None or partitions == 1:
        return Plan(partitions, key, repartition=bool(wish))
    partitioners = fitting_partitioners(messages, job, decoder)
    return Plan(partitions, key, not partitioners, partitioners)
