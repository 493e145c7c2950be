"""Followed files and pipes."""

import gzip
import os
import shutil

import pytest
from stream_ad_connectors.files import open_source

from stream_ad.connector import CAUSE, RAW
from stream_ad.errors import InputError
from stream_ad.settings import Settings
from tests.files.reading import decode


class Follower:
    def __init__(self, path, position=None, stop=None):
        self.chunks = open_source([str(path)], Settings(follow=True)).read(position, stop)
        self.position = position

    def lines(self):
        """What has come since the last call. A dead letter's line ends in `!`."""
        lines = []
        for chunk in self.chunks:
            self.position = chunk.position
            if not chunk.records.width:
                break
            lines += [text + "!" * bool(cause) for text, cause in chunk.records[RAW, CAUSE].rows()]
        return lines


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def rename(path, suffix):
    path.rename(f"{path}{suffix}")
    path.touch()


def copy_and_truncate(path, suffix):
    shutil.copy(path, f"{path}{suffix}")
    path.write_text("")


def compress(path, suffix):
    path.with_name(f"{path.name}{suffix}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.write_text("")


def test_half_a_line_waits_for_its_end_even_across_a_restart(save):
    path = save("a,b\n1,2\n3,4")
    follower = Follower(path)
    assert follower.lines() == ["1,2"]
    append(path, "5\n6,")
    assert follower.lines() == ["3,45"]
    append(path, "7\n")
    assert Follower(path, follower.position).lines() == ["6,7"]


def test_a_file_that_starts_empty(save):
    follower = Follower(path := save(""))
    for text, lines in [("", []), ("a,b\n", []), ("1,2\n", ["1,2"])]:
        append(path, text)
        assert follower.lines() == lines


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
@pytest.mark.parametrize("restart", [False, True])
def test_two_rotations_lose_and_repeat_nothing(save, rotate, restart):
    follower = Follower(path := save("a,b\n1,1\n"))
    assert follower.lines() == ["1,1"]
    start = follower.position
    append(path, "2,2\n3,")
    rotate(path, ".2")
    append(path, "a,b\n4,4\n")
    rotate(path, ".1")
    append(path, "5,5\n6,6\n7,7\n")  # Longer than before, and with no header.
    expected = ["2,2", "3,!", "4,4", "5,5", "6,6", "7,7"]
    follower = Follower(path, start) if restart else follower
    assert follower.lines() == expected
    assert follower.position["mark"]["cursor"]["table"]["names"] == ["a", "b"]
    assert Follower(path, start, stop=follower.position).lines() == expected


def test_a_writer_may_go_on_with_the_old_file_until_it_opens_the_new(save):
    follower = Follower(path := save('{"v": 1}\n', "app.jsonl"))
    follower.lines()
    rename(path, ".1")
    assert follower.lines() == []
    append(path.with_name("app.jsonl.1"), '{"v": 2}\n')
    append(path, '{"v": 3}\n')
    assert follower.lines() == ['{"v": 2}', '{"v": 3}']


def test_a_replaced_file_is_followed_while_running_and_refused_on_resume(save, caplog):
    follower = Follower(path := save("v\n1\n"))
    follower.lines()
    position = follower.position
    append(path, "2\n")
    path.unlink()
    save("v\n3\n")
    assert follower.lines() == ["2", "3"]
    assert "was replaced" in caplog.text
    with pytest.raises(InputError, match="has changed"):
        Follower(path, position).lines()


@pytest.fixture
def pipe(monkeypatch):
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "wb", buffering=0) as end:  # noqa: PTH123
        monkeypatch.setattr("sys.stdin", stdin)
        yield end


@pytest.mark.parametrize("lines", [[b"a,b\n1,2\n", b"3,4\n"], [b'{"a": 1}\n', b'{"a": 3}\n']])
def test_a_trickle_is_read_line_by_line(pipe, lines):
    chunks = open_source(["-"], Settings()).read()
    assert next(chunks).records.is_empty()
    for line, expected in zip(lines, "13", strict=True):
        pipe.write(line)
        chunk = next(chunk for chunk in chunks if len(chunk.records))
        assert (chunk.records["a"].to_list(), chunk.position) == ([expected], None)
    pipe.close()
    assert not any(len(chunk.records) for chunk in chunks)


def test_a_misspelt_field_is_refused_as_soon_as_a_table_starts(pipe):
    pipe.write(b"a,b\n1,2\n")
    with pytest.raises(InputError, match="stdin: --values: there is no field 'c'"):
        list(open_source(["-"], Settings(values="c")).read())


def test_gzip_through_a_pipe(pipe):
    pipe.write(gzip.compress(b"a;b\n1;\n3;4,5"))
    pipe.close()
    assert decode(open_source(["-"], Settings()).read(), Settings()).events.rows() == [(1, None), (3, 4.5)]
