"""What users type. Addresses are only parsed: nothing here connects or writes."""

import polars as pl
import pytest
from stream_ad_connectors.files.paths import local_path
from stream_ad_connectors.kafka.address import Address
from stream_ad_connectors.webhook import WebhookSink

from stream_ad import Settings
from stream_ad.alerts.budget import Budget
from stream_ad.connector import Chunk
from stream_ad.decoding import Decoder
from stream_ad.decoding.messages import parse_messages
from stream_ad.errors import SettingsError
from stream_ad.pipeline import connectors
from stream_ad.plugins import build_detector
from tests.project.fuzzing import crashes, texts

pytestmark = [pytest.mark.timeout(120), pytest.mark.filterwarnings("ignore:invalid")]


@pytest.mark.parametrize(
    ("name", "good"),
    [
        ("lateness", ["500ms", "1.5 m", "0"]),
        ("every", ["5m", "1w"]),
        ("memory", ["4GB", "1.5 MiB", "1000"]),
        ("time_zone", ["UTC", "Europe/Paris"]),
        ("speed", ["1.5"]),
        ("port", ["8000"]),
        ("params", ["window=10 views=[1,2]"]),
    ],
)
def test_settings(name, good):
    assert not crashes(lambda text: Settings(**{name: text}), texts(good, 1000))


def test_a_settings_file(tmp_path):
    def load(text):
        (tmp_path / "run.toml").write_bytes(text.encode(errors="surrogateescape"))
        Settings.load(tmp_path / "run.toml")

    good = ['key = ["host"]\nevery = "5m"', "memory = 1000", "params = {window = 10}", "self = 1"]
    assert not crashes(load, texts(good, 1000))


def test_budgets():
    assert not crashes(Budget.parse, texts(["1/10,000", "2 per week", "1/12h", "1e2 in 1e9 events"], 2000))


def test_kafka_addresses():
    good = [
        "kafka://127.0.0.1:9092,[::1]/metrics?from=2026-01-01T00:00+01:00&until=end",
        "kafka://localhost/metrics?from=2h&session-timeout=5s&group=g",
        "kafka://localhost/m?sasl=plain&tls=false&compression=lz4",
        "kafka://localhost/m?ca=ca.pem",
        "kafka://localhost/m?self=1",
    ]
    assert not crashes(Address, texts(good, 3000))


def test_webhook_addresses():
    assert not crashes(WebhookSink, texts(["https://localhost:8443/a?b=c", "http://[::1]/hook"], 2000))


def test_file_addresses(tmp_path, monkeypatch):
    def parse(url):
        connectors.label(url)
        connectors.refuse_overwriting([], {"to": url})
        local_path(url)

    monkeypatch.chdir(tmp_path)
    assert not crashes(parse, texts(["data/*.csv", "file://a%20b.csv", "~/a.csv.gz", "s3://b/a.csv"], 2000))


def test_an_escaped_url_cannot_overwrite_the_input(tmp_path):
    (source := tmp_path / "my data.csv").touch()
    with pytest.raises(SettingsError, match="is also the input"):
        connectors.refuse_overwriting([source], {"to": source.as_uri()})


@pytest.mark.parametrize(
    ("name", "good"),
    [
        ("values", ["cpu.user", "cpu.user,cpu.system", "cpu.*"]),
        ("key", ["tags.host"]),
        ("time", ["at"]),
        ("time_format", ["%Y-%m-%d %H:%M", "ms"]),
    ],
)
def test_fields(name, good):
    message = b'{"at": "2026-01-01 00:0%d", "tags": {"host": "a"}, "cpu": {"user": 1.5, "system": 2}}'

    def decode(text):
        settings = Settings(**{name: text})
        records = parse_messages([message % minute for minute in range(3)], pl.Series(range(3)), settings)
        decoder = Decoder(settings)
        decoder.decode(Chunk(records, None, sample=records))
        decoder.finish()

    assert not crashes(decode, texts(good, 200))


@pytest.mark.parametrize("detector", ["kcm", "sand"])
def test_parameters(detector):
    def build(text):
        build_detector(detector, Settings(params=[text]).params).layout(1)

    good = [f"{name}={value}" for name, value in build_detector(detector)._get_params().items()]
    assert not crashes(build, texts(good, 1000))
