import sqlite3
from contextlib import closing

from examples.sqlite_connector.stream_ad_sqlite import TableSink, TableSource
from stream_ad.settings import Settings
from stream_ad.testing import check_sink, check_source
from tests.files.reading import decode


def test_source(tmp_path):
    database = tmp_path / "in.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE readings (v)")
        connection.executemany("INSERT INTO readings VALUES (?)", [(1,), (2.5,), (None,), ("high",), (5,)])
    check_source(lambda: TableSource(database, "readings", chunk_size=2))
    events, rejects, _ = decode(TableSource(database, "readings").read(), Settings())
    assert (events["v"].to_list(), rejects["place"].to_list()) == ([1, 2.5, None, 5], [4])


def test_sink(tmp_path):
    def rows():
        with closing(sqlite3.connect(tmp_path / "out.db")) as connection:
            return connection.execute("SELECT * FROM scores").fetchall()

    check_sink(lambda: TableSink(tmp_path / "out.db", "scores"), rows)
