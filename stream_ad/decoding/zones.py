"""Local clock times to UTC, through changes of daylight-saving time."""

from dataclasses import dataclass, field

import polars as pl

_HOUR = 3600 * 10**9


@dataclass
class LocalClock:
    """When clocks go back, an hour comes twice. Only the order of the records tells the two apart."""

    previous: int | None = None
    """The last record's instant, in nanoseconds."""
    on_the_hour: dict[str, int] = field(default_factory=dict)
    """For each key, its last instant that fell on a repeated hour's first tick."""

    def to_utc(self, times: pl.Series, local: pl.Series, keys: pl.Series | None, zone: str) -> pl.Series:
        """A time that the clocks skipped becomes null."""
        first, second = (
            times.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
            .to_physical()
            .zip_with(local, times.to_physical())
            for which in ("earliest", "latest")
        )
        instants = first.clone()
        before = first.forward_fill().shift(1)
        before_is_repeated = (first != second).forward_fill().shift(1, fill_value=True).fill_null(True)
        rows = (first != second).arg_true()
        chosen = []
        for row in rows:  # One hour a year.
            if not before_is_repeated[row]:
                self._follow(before[row])
            key = (keys[row] or "") if keys is not None else ""
            chosen.append(self._choose(first[row], second[row], times.to_physical()[row] % _HOUR == 0, key))
        instants.scatter(rows, pl.Series(chosen, dtype=pl.Int64))
        if (first != second).drop_nulls().tail(1).to_list() == [False]:
            self._follow(first.drop_nulls()[-1])
        return instants.cast(times.dtype)

    def _follow(self, instant: int) -> None:
        self.previous = instant
        self.on_the_hour.clear()

    def _choose(self, first: int, second: int, on_the_hour: bool, key: str) -> int:
        """The reading nearer to the record before, which serves oldest-first and newest-first input."""
        previous = first if self.previous is None else self.previous
        lead = abs(first - previous) - abs(second - previous)
        instant = second if lead > 0 or (lead == 0 and first < previous < first + _HOUR) else first
        if on_the_hour:
            # Hourly data shows no step back, only the same time twice.
            if self.on_the_hour.get(key) == instant == previous:
                instant = first + second - instant
            self.on_the_hour[key] = instant
        self.previous = instant
        return instant
