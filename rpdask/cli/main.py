"""The `rpdask` command. Results go to standard output, and messages to standard error."""

import atexit
import gc
import re
import signal
import sys
import threading
from functools import partial
from typing import Any

import click

import rpdask
from rpdask.cli import checks, studies, supervised, unsupervised

# The estimators' messages name their arguments, which have other names here.
_OPTIONS = {
    r"\bbase='(\w+)'": r"--base \1",
    r"\bn_components=": "--components ",
    r"\bn_components\b": "--components",
    r"\bn_blocks\b": "--blocks",
    r"\bblock_size\b": "--block-size",
    r"\bn_rounds\b": "--rounds",
    r"\bprojection='(\w+)'": r"--projection \1",
    r"\berror_estimate='(\w+)'": r"--error-estimate \1",
    r"\bcovariance='(\w+)'": r"--covariance \1",
    r"\bRPEnsembleClustering\b": "--ensemble",
    r"^y has": "The label column has",
    r"\.( Use)? Merge or drop that class": ". Leave it out with --min-class-size",
    r"\bBring more rows, or": "Leave it out with --min-class-size, or",
}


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
        except (ValueError, RuntimeError) as error:
            cause = str(error)
        if context.invoked_subcommand in ("fit", "evaluate", "mixture"):
            for argument, option in _OPTIONS.items():
                cause = re.sub(argument, option, cause)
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


for module in supervised, unsupervised, studies, checks:
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
