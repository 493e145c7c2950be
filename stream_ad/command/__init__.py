"""The `stream-ad` command."""


def main() -> None:
    from stream_ad.command.app import app

    app()
