"""The subcommands. Each imports what it needs when called, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stream_ad.command.evaluate import evaluate
from stream_ad.command.messages import reporting
from stream_ad.command.options import with_settings
from stream_ad.command.report import report
from stream_ad.settings import ENVIRONMENT_PREFIX, Settings

app = typer.Typer(
    help="Find what is new in thousands of live series, with no tuning and no labels.",
    epilog="Start with `stream-ad demo`, then `stream-ad run FILE`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"stream-ad {version('stream-ad')}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    context.with_resource(reporting())


@app.command(
    epilog=f"Each option is also a line of the --config file, or a variable: {ENVIRONMENT_PREFIX}KEY=host."
)
@with_settings(*Settings.model_fields)
def run(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Files, globs, a URL, or - for stdin.")
    ],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings as TOML.")] = None,
    **flags: Any,
) -> None:
    """Score a file, a pipe or a topic.

    Scores go to standard output as CSV. On a terminal, a live summary takes their place.

    \b
    Look at a file:
      stream-ad run cpu.csv
    Score each host, and keep the results:
      stream-ad run metrics.csv --key host --to scores.parquet --incidents incidents.jsonl
    See what happened, in a page to keep or live at http://127.0.0.1:8080/:
      stream-ad run metrics.csv --key host --report report.html
      stream-ad run metrics.csv --key host --follow --port 8080
    Watch one field of a log, as one-minute means:
      tail -f app.jsonl | stream-ad run - --values latency_ms --every 1m
    Follow a growing file, and resume after any crash:
      stream-ad run metrics.csv --key host --follow --to scores.csv --state ./state
    Run as a service on Kafka:
      stream-ad run kafka://localhost:9092/metrics --to kafka://localhost:9092/scores --state ./state
    """
    from stream_ad.command.running import execute

    execute(inputs, Settings.load(config, **flags))


@app.command()
@with_settings("detector", "params", "budget", "to", "incidents", "report", "port")
def demo(
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the stream, as CSV.")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Watch it live in a browser, until Ctrl-C.")] = False,
    **flags: Any,
) -> None:
    """Score a generated stream, and show what was found."""
    from stream_ad.command.demo import show_demo

    any_free_port = {"port": 0} if serve else {}
    show_demo(Settings(key="host", **any_free_port | flags), save, serve)


app.command()(report)
app.command("eval")(evaluate)
