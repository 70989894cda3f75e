"""The `rpdask` command. Results go to standard output, and messages to standard error."""

import atexit
import gc
import signal
import sys
import threading
from functools import partial
from typing import Any

import click

import rpdask
from rpdask.cli import checks, evaluate, studies, supervised, unsupervised
from rpdask.cli.spelling import explain


class _Commands(click.Group):
    """Turns a failure into one message, and a request to terminate into an orderly exit."""

    def invoke(self, context: click.Context) -> Any:
        # The libraries make a million lasting objects. Searching them for garbage, while they are
        # imported and again on exit, would take a third of a small fit's time.
        context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            context.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))
        try:
            return super().invoke(context)
        except (BrokenPipeError, click.Abort, click.exceptions.Exit):
            raise
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        except MemoryError as error:
            cause = f"Out of memory. {error}"
        except (ValueError, RuntimeError, ImportError) as error:
            cause = explain(error, self.commands.get(context.invoked_subcommand or ""))
        raise click.ClickException(cause)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(rpdask.__version__)
def main() -> None:
    """Classify wide data with ensembles of random projections.

    \b
    Examples:
      rpdask demo
      rpdask evaluate samples.csv --label diagnosis --report report.html
      rpdask fit samples.csv --label diagnosis -o model.rpd
      rpdask predict model.rpd new.csv -o predictions.csv
    """


for module in supervised, evaluate, unsupervised, studies, checks:
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
