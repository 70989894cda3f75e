"""Choose the positive class: the one that a test is meant to find."""

import re

import numpy as np

from rpdask.evaluation.samples import Samples
from rpdask.messages import Option, OptionError, examples

_CONTROL = re.compile(
    r"(?i)0(\.0)?|-1?(\.0)?|false|wt|wild.?type|ctr?l|hc|well|sham|baseline|untreated|unaffected"
    r"|(no|non|not|none)([\W_].*)?"
    r"|(.*[\W_])?(controls?|normal|healthy|benign|neg|negative|placebo)([\W_].*)?"
)


def choose_positive(samples: Samples, wanted: object) -> tuple[int | None, str]:
    """Return the positive class's index, if there is one, and the reason for it."""
    if wanted is not None:
        if samples.is_regression:
            raise OptionError("{positive} names a class, so it does not go with a regression.")
        return find_class(samples.classes.tolist(), wanted, "positive"), "as asked"
    if len(samples.classes) != 2:
        return None, ""
    is_control = [_CONTROL.fullmatch(str(name)) is not None for name in samples.classes]
    if sum(is_control) == 1:
        return is_control.index(False), "since the other is named like a control"
    sizes = np.bincount(samples.labels)
    if sizes[0] != sizes[1]:
        return int(sizes.argmin()), "since it is the rarer"
    return 1, "since it sorts last"


def find_class(classes: list[object], wanted: object, option: str) -> int:
    """Find a class by its value, or else by its name in any case."""
    if wanted in classes:
        return classes.index(wanted)
    spelled = str(wanted).strip().casefold()
    matches = [g for g, name in enumerate(classes) if str(name).casefold() == spelled]
    if len(matches) != 1:
        raise OptionError(
            "{option} names {wanted!r}, but the classes are {classes}.",
            option=Option(option),
            wanted=wanted,
            classes=examples(classes, 30),
        )
    return matches[0]
