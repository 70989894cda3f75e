"""Write the library's errors with the options as they are typed on the command line."""

import shlex

import click

from rpdask.messages import Message, Option, SmallClassError, spell_for_python

# The Python arguments whose options go by another name, where the command has that option.
_RENAMED = {
    "n_folds": "folds",
    "n_clusters": "clusters",
    "random_state": "seed",
    "n_jobs": "threads",
}
_MIXTURE_SIZES = {"mixture": "clusters", "segment": "regions"}


def explain(error: Exception, command: click.Command | None) -> str:
    """Write an error's message for the user of a command."""
    if not isinstance(error, Message) or command is None:
        return str(error)
    parameters = {str(x.name): x for x in command.params if isinstance(x, click.Option)}
    renamed = {"n_components": _MIXTURE_SIZES.get(str(command.name), "n_components"), **_RENAMED}

    def spell(option: Option) -> str:
        parameter = parameters.get(renamed.get(option.name, option.name))
        return spell_for_python(option) if parameter is None else _spell(option, parameter)

    text = error.render(spell)
    if isinstance(error, SmallClassError) and "min_class_size" in parameters:
        text += " To leave small classes out, give --min-class-size."
    return text


def _spell(option: Option, parameter: click.Option) -> str:
    flag = next(name for name in parameter.opts if name.startswith("--"))
    if option.value is ... or (parameter.is_flag and option.value):
        return flag
    if parameter.secondary_opts:
        return parameter.secondary_opts[0]
    if parameter.is_flag:
        return f"no {flag}"
    return f"{flag} {'none' if option.value is False else shlex.quote(str(option.value))}"
