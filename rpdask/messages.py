"""Messages that name options, which Python and the command line each spell in their own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import Formatter
from typing import Any


@dataclass(frozen=True)
class Option:
    """An option that a message mentions, by the name of its Python argument.

    With a `value`, the message mentions that very setting, such as ``base='lda'``.
    """

    name: str
    value: Any = ...


def spell_for_python(option: Option) -> str:
    """Write an option as a Python caller would type it."""
    return option.name if option.value is ... else f"{option.name}={option.value!r}"


class Message:
    """A sentence whose options can be spelled later.

    Parameters
    ----------
    template : str
        A constant, with fields as for `str.format`. A field that `fields` lacks is the option of
        that name. Users' text belongs in `fields`, where nothing is interpreted.
    **fields
        The values, which may be other messages, or options with a value.

    Examples
    --------
    >>> from rpdask.messages import Message, Option
    >>> print(Message("Lower {n_blocks} to {most:,}, or use {lda}.", most=2000,
    ...               lda=Option("base", "lda")))
    Lower n_blocks to 2,000, or use base='lda'.
    """

    def __init__(self, template: str, /, **fields: Any) -> None:
        self.template = template
        self.fields = fields

    def render(self, spell: Callable[[Option], str] = spell_for_python) -> str:
        """Write the sentence, with each option as `spell` writes it."""
        values = {}
        for _, name, _, _ in Formatter().parse(self.template):
            if name is None:
                continue
            value = self.fields.get(name, Option(name))
            if isinstance(value, Option):
                value = spell(value)
            elif isinstance(value, Message):
                value = value.render(spell)
            values[name] = value
        return self.template.format_map(values)

    def __str__(self) -> str:
        return self.render()


class OptionError(Message, ValueError):
    """Bad input, with the option that would settle it. It takes the arguments of `Message`."""


class SmallClassError(OptionError):
    """A class has too few rows for what was asked."""


def examples(names: Sequence[Any], most: int = 5) -> str:
    """Quote the first few names for a message."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most:,} more"


def counted(n: int, noun: str) -> str:
    """Write a count with its noun, as in "1 row" or "2 rows"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"
