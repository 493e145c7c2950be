import re
from datetime import timedelta
from pathlib import Path

import pytest

from stream_ad import Settings
from stream_ad.command.options import flag
from stream_ad.errors import SettingsError
from stream_ad.settings import redact


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "settings.toml"
    config.write_text(
        '\ufeffkey = ["a", "b"]\r\nevery = "1m"\nmin-change = 2\nto = "file.csv"\n[params]\nwindow = 5\n',
        encoding="utf-8",
    )
    monkeypatch.setenv("STREAM_AD_EVERY", "5m")
    monkeypatch.setenv("STREAM_AD_TO", "environment.csv")
    monkeypatch.setenv("STREAM_AD_SETTLED", "true")
    assert Settings.load(config, to="flag.csv") == Settings(
        key="a,b", every=timedelta(minutes=5), min_change=2, to="flag.csv", settled=True, params=["window=5"]
    )


def test_variables_meant_for_others_are_left_alone(monkeypatch):
    monkeypatch.setenv("STREAM_AD_PORT", "tcp://10.0.0.7:9100")
    monkeypatch.setenv("STREAM_AD_KAFKA_PASSWORD", "secret")
    assert Settings.load() == Settings()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("every", "60"),
        ("every", "0s"),
        ("lateness", "-1m"),
        ("lateness", "999999999w"),
        ("memory", "lots"),
        ("direction", "sideways"),
        ("min_change", "nan"),
        ("speed", 0),
        ("port", 70_000),
        ("time_zone", "Mars/Olympus"),
        ("time_zone", "../etc"),
        ("params", ["window"]),
        ("params", 5),
        ("key", 5),
        ("to", ""),
    ],
)
def test_an_error_names_the_setting_in_one_line(name, value):
    with pytest.raises(SettingsError, match=rf"^setting '{name}' cannot be .*\Z"):
        Settings(**{name: value})


def test_a_misspelt_setting_gets_a_suggestion():
    with pytest.raises(SettingsError, match="no setting 'lateless'; did you mean 'lateness'"):
        Settings(lateless="1m")


def test_bad_toml_is_located(tmp_path):
    (tmp_path / "bad.toml").write_text("settled = true\nkey = host\n")
    with pytest.raises(SettingsError, match=r"bad\.toml.*line 2"):
        Settings.load(tmp_path / "bad.toml")


@pytest.mark.parametrize(
    "url", ["s3://ann:sec/ret@bucket/a", "s3://ann:sec@ret@bucket/a", "s3://bucket/a?mail=ann@x&token=secret"]
)
def test_no_secret_survives_redaction(url):
    assert redact(url) == "s3://bucket/a"


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^\| `(--[a-z-]+)", manual, re.MULTILINE))
    assert listed == set(map(flag, Settings.model_fields))
