"""A run's sinks, each opened only when it has something to say, so that a false start destroys nothing."""

from collections.abc import Mapping
from contextlib import ExitStack

from stream_ad.connector import Position, Sink
from stream_ad.pipeline.checkpoints import resuming
from stream_ad.pipeline.output import Output


class Sinks(ExitStack):
    def __init__(self, sinks: Mapping[str, Sink]) -> None:
        super().__init__()
        self.positions: dict[str, Position] = {}
        """Where each sink stands or, before it is open, where it will go on from."""
        self._sinks = sinks
        self._opened: set[str] = set()
        self._headed: set[str] = set()

    def open_for(self, output: Output | None) -> bool:
        """Open those that `output` needs, or all, and say whether any was closed until now."""
        if output is None or output.scores.width:
            needed = list(self._sinks)
        else:
            needed = [name for name in self._sinks if getattr(output, name).height]
        closed = [name for name in reversed(needed) if name not in self._opened]  # The scores last.
        for name in closed:
            with resuming(f"the {name}", position := self.positions.get(name)):
                self._sinks[name].open(position)
            self.callback(self._sinks[name].close)
            self._opened.add(name)
        return bool(closed)

    def write(self, output: Output) -> None:
        for name, sink in self._sinks.items():
            frame = getattr(output, name)
            # One frame goes out even if it is empty, so that a file with no rows has its header.
            if name in self._opened and frame.width and (frame.height or name not in self._headed):
                sink.write(frame)
                self._headed.add(name)

    def commit(self) -> dict[str, Position]:
        committed = {name: sink.commit() for name, sink in self._sinks.items() if name in self._opened}
        self.positions = self.positions | committed
        return self.positions
