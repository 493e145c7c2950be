"""Errors that a user can act on. The command prints them as one line, with no traceback."""


class StreamAdError(Exception):
    """The message names the cause, the place and, where there is one, the fix."""


class InputError(StreamAdError, ValueError):
    """The data cannot be read or scored as given."""


class SettingsError(StreamAdError, ValueError):
    """A setting is invalid, or does not fit the input or the saved state."""


class SnapshotError(StreamAdError):
    """Saved state is damaged or cannot be used."""
