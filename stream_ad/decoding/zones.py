"""Local clock times to UTC, through changes of daylight-saving time."""

from dataclasses import dataclass, field

import polars as pl

_HOUR = 3600 * 10**9


@dataclass
class LocalClock:
    """When clocks go back, an hour comes twice. Only the order of the records tells the two apart."""

    previous: int | None = None
    """The last record's instant, in nanoseconds."""
    newest_first: bool | None = None
    """Inside a repeated hour: whether the records entered it from its end."""
    on_the_hour: dict[str, int] = field(default_factory=dict)
    """Inside a repeated hour: each key's last instant that fell on its first tick."""

    def to_utc(self, times: pl.Series, local: pl.Series, keys: pl.Series | None, zone: str) -> pl.Series:
        """A time that the clocks skipped becomes null."""
        first, second = (
            times.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
            .to_physical()
            .zip_with(local, times.to_physical())
            for which in ("earliest", "latest")
        )
        readings = pl.DataFrame({"first": first, "second": second, "wall": times.to_physical()})
        readings = readings.with_columns(key=pl.lit(keys, pl.String).fill_null("")).with_row_index()
        # Python sees only the repeated hour, and the last record of each stretch outside it.
        twice = pl.col("first") != pl.col("second")
        readings = readings.drop_nulls().filter(twice | twice.shift(-1, fill_value=True))
        instants = [self._choose(*reading) for reading in readings.drop("index").iter_rows()]
        return first.scatter(readings["index"], pl.Series(instants, dtype=pl.Int64)).cast(times.dtype)

    def _choose(self, first: int, second: int, wall: int, key: str) -> int:
        """The reading nearer to the record before."""
        if first == second:
            self.previous, self.newest_first, self.on_the_hour = first, None, {}
            return first
        previous = first if self.previous is None else self.previous
        if self.newest_first is None:
            self.newest_first = previous >= second
        onward = (second, first) if not self.newest_first else (first, second)
        instant = min(onward, key=lambda reading: abs(reading - previous))
        if wall % _HOUR == 0:
            # Hourly data shows no step back, only the same time twice.
            if self.on_the_hour.get(key) == instant == previous:
                instant = onward[0]
            self.on_the_hour[key] = instant
        self.previous = instant
        return instant
