"""The `stream-ad` command."""

import gc

# Importing makes many objects that live for good. Python's default, 700, has the collector
# walk them again and again, for a third of the start-up.
_ALLOCATIONS_PER_COLLECTION = 200_000


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from stream_ad.command.app import app

    try:
        app()
    finally:
        gc.freeze()  # Nor need it walk them on the way out.
