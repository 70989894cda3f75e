"""Every public name has a valid numpydoc docstring, and its examples run."""

import doctest
import inspect
from types import ModuleType

import pytest
from numpydoc import docscrape, validate

import rpdask
import rpdask.messages

# Rules of taste that we do not share, such as a "See Also" for every name.
IGNORED = {"ES01", "GL01", "RT02", "SA01"}


def public_objects():
    """List the functions and classes of the package, and of its public modules."""
    found = {}
    for name in rpdask.__all__:
        value = getattr(rpdask, name)
        if not isinstance(value, ModuleType):
            found[f"rpdask.{name}"] = value
            continue
        for member_name, member in vars(value).items():
            is_own = getattr(member, "__module__", None) == value.__name__
            is_listed = member_name in getattr(value, "__all__", [member_name])
            if is_own and is_listed and not member_name.startswith("_"):
                found[f"rpdask.{name}.{member_name}"] = member
    return {name: value for name, value in found.items() if callable(value)}


def own_methods(cls):
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        is_ours = (getattr(inspect.unwrap(method), "__module__", None) or "").startswith("rpdask")
        if is_ours and not name.startswith("_"):
            yield name


PUBLIC = public_objects()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_valid(name):
    problems = [error for error in validate.validate(name)["errors"] if error[0] not in IGNORED]
    if inspect.isclass(PUBLIC[name]):
        for method in own_methods(PUBLIC[name]):
            errors = validate.validate(f"{name}.{method}")["errors"]
            problems += [(method, *error) for error in errors if error[0] not in {*IGNORED, "EX01"}]
    assert problems == []


@pytest.mark.parametrize("name", [*PUBLIC, "rpdask.messages.Message"])
def test_the_example_runs(name, folder):
    documented = PUBLIC.get(name, rpdask.messages.Message)
    source = "\n".join(docscrape.NumpyDocString(inspect.getdoc(documented))["Examples"])
    example = doctest.DocTestParser().get_doctest(source, {}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.DocTestRunner(optionflags=flags).run(example)
    assert attempted > 0
    assert failed == 0
