"""Write the library's errors with the options as they are typed on the command line."""

import shlex
from functools import partial

import click

from rpdask.messages import Message, Option, SmallClassError, spell_for_python

# The Python arguments whose options go by another name, where the command has that option.
_RENAMED = {
    "n_clusters": "clusters",
    "random_state": "seed",
    "n_jobs": "threads",
}
_MIXTURE_SIZES = {"mixture": "clusters", "segment": "regions"}


def explain(error: Exception, command: click.Command | None) -> str:
    """Write an error's message for the user of a command."""
    if not isinstance(error, Message) or command is None:
        return str(error)
    text = error.render(partial(spell_for, command))
    if isinstance(error, SmallClassError) and "min_class_size" in [x.name for x in command.params]:
        text += " To leave small classes out, give --min-class-size."
    return text


def spell_for(command: click.Command, option: Option) -> str:
    """Write an option as this command takes it, or else as Python does."""
    parameters = {str(x.name): x for x in command.params if isinstance(x, click.Option)}
    renamed = {"n_components": _MIXTURE_SIZES.get(str(command.name), "n_components"), **_RENAMED}
    parameter = parameters.get(renamed.get(option.name, option.name))
    return spell_for_python(option) if parameter is None else _spell(option, parameter)


def _spell(option: Option, parameter: click.Option) -> str:
    flag = next(name for name in parameter.opts if name.startswith("--"))
    if option.value is ... or (parameter.is_flag and option.value):
        return flag
    if parameter.secondary_opts:
        return parameter.secondary_opts[0]
    if parameter.is_flag:
        return f"no {flag}"
    return f"{flag} {'none' if option.value is False else shlex.quote(str(option.value))}"
