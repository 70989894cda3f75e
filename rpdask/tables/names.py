"""Match the names of columns and samples, as people and R respell them."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import translate
from unicodedata import normalize

from rpdask.messages import Option, OptionError, examples

LABEL_NAMES = ("label", "class", "target")
_SUBJECT = (
    r"(patient|subject|animal|mouse|donor|participant|individual|volunteer|u?subj"
    r"|(pt|pat|person|rat)(?=[ _.-]?id))"
)
_NUMBER = r"[ _.-]?(|id|no\.?|nr\.?|num|number|name|code|code[ _.-]number|#)"
_SUBJECT_NAME = re.compile(rf"(?i)(.*[ _.-])?{_SUBJECT}{_NUMBER}|FID")
_OWN_ID_NAME = re.compile(rf"(?i)|#?(id|barcode|samples?|{_SUBJECT}){_NUMBER}")
_ID_NAME = re.compile(
    r"(?i:|id_ref|index|samples|row\.?names|unnamed: 0(\.\d+)?|__index_level_\d+__"
    r"|.*[ _.-](id|barcode)|no\.|#|identifier|accession|mrn"
    rf"|#?(id|barcode|sample|row|{_SUBJECT}){_NUMBER})|.*[a-z]I[Dd]"
)
_GENE_HEADING = re.compile(
    r"(?i)#?(gene|probe(set)?|protein|feature|name|symbol|otu|tax(on|a)|transcript)s?"
    r"([ _.-]?(ids?|names?|symbols?))?"
)
ORANGE_PREFIX = re.compile(r"(?:[cim][CDST]?|[CDST][cim]?)#(?=\D)")
_DECIMAL = re.compile(r"0*(\d+)(?:[.,](\d*?)0*)?")
_NUMBERED = re.compile(r"column \d+")
_REPEATED = re.compile(r".* \(copy \d+\)")


def loose(name: str) -> str:
    """Forget case, punctuation, the X that R puts before a digit, and a number's idle zeros."""
    name = re.sub(r"^X(?=\d)", "", without_prefix(normalize("NFC", name).strip()))
    if len(name) < 30 and (number := _DECIMAL.fullmatch(name)):
        return ".".join(filter(None, number.groups()))
    return re.sub(r"[\W_]", ".", name).casefold()


def without_prefix(name: str) -> str:
    """Take off the letters with which Orange gives a column its role, as in "cD#state"."""
    found = ORANGE_PREFIX.match(name)
    return name[found.end() :] if found else name


def is_subject_name(name: str) -> bool:
    """Tell whether an ID column with this name stands for people, animals or families."""
    return _SUBJECT_NAME.fullmatch(name) is not None


def is_id_name(name: str) -> bool:
    """Tell whether a column with this name identifies rows."""
    return _ID_NAME.fullmatch(name) is not None


def is_own_id_name(name: str) -> bool:
    """Tell whether a name is that of a row's own ID, as "sample" is and "matched_id" is not."""
    return _OWN_ID_NAME.fullmatch(name) is not None


def is_gene_heading(word: str) -> bool:
    """Tell whether a word is a usual name of a column of genes, probes or taxa."""
    return word == "ID_REF" or _GENE_HEADING.fullmatch(word) is not None


def is_heading(word: str) -> bool:
    """Tell whether a word is a usual name of a column of IDs, classes or genes."""
    usual = word.casefold() in LABEL_NAMES or is_gene_heading(word)
    return bool(word and (usual or is_id_name(word)))


def numbered(width: int) -> list[str]:
    """Name the columns of a file that has no header."""
    return [f"column {j + 1}" for j in range(width)]


def is_numbered(names: Sequence[str]) -> bool:
    """Tell whether `numbered` made these names."""
    return all(_NUMBERED.fullmatch(name) for name in names)


def keep_apart(names: Sequence[str]) -> list[str]:
    """Rename the second "a" to "a (copy 2)", and so on."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} (copy {seen[name]})")
    return distinct


def is_copy(name: str) -> bool:
    """Tell whether `keep_apart` made this name."""
    return _REPEATED.fullmatch(name) is not None


def match(wanted: Sequence[str], present: Sequence[str]) -> list[int | None]:
    """Find each wanted name: exactly, or else loosely where that is unambiguous on both sides."""
    exact = {name: j for j, name in enumerate(present)}
    places = [exact.get(name) for name in wanted]
    lost = {i: loose(wanted[i]) for i, place in enumerate(places) if place is None}
    if lost:
        taken = set(places)
        free = [(loose(name), j) for j, name in enumerate(present) if j not in taken]
        counts, found = Counter([*lost.values(), *(key for key, _ in free)]), dict(free)
        for i, key in lost.items():
            if key in found and counts[key] == 2 and not _opposite(wanted[i], present[found[key]]):
                places[i] = found[key]
    return places


def _opposite(one: str, other: str) -> bool:
    """Tell names such as CD4+ and CD4- apart."""
    return any({a, b} == {"+", "-"} for a, b in zip(one[::-1], other[::-1], strict=False))


def find_name(wanted: str, names: Sequence[str], option: str) -> int | None:
    """Find a column by its name alone. `option` is the argument that gave the name."""
    (place,) = match([wanted.strip()], names)
    if place is not None and f"{names[place]} (copy 2)" in names:
        raise OptionError(
            "several columns are named {wanted!r}. Give {option} the number of one.",
            wanted=wanted,
            option=Option(option),
        )
    return place


def find_column(wanted: str, names: Sequence[str], option: str) -> int:
    """Find a column by its name, its number from 1, "first" or "last"."""
    place = find_name(wanted, names, option)
    if place is None:
        place = {"first": 0, "last": len(names) - 1}.get(wanted.casefold())
    if place is None and re.fullmatch(r"-?\d{1,9}", wanted) and 0 < abs(int(wanted)) <= len(names):
        place = int(wanted) - 1 if int(wanted) > 0 else len(names) + int(wanted)
    if place is None:
        known = (
            f"It has no header, so give a number from 1 to {len(names)}, or 'last'."
            if is_numbered(names)
            else f"Its columns are {examples(names, 8)}, ending with {names[-1]!r}."
        )
        raise OptionError(
            "there is no column {wanted!r} for {option}. {known}",
            wanted=wanted,
            option=Option(option),
            known=known,
        )
    return place


def find_columns(wanted: Sequence[str], names: Sequence[str], option: str) -> list[int]:
    """Find the columns of a repeatable option. A value may be a list with commas, or hold a *."""
    places = []
    for name in split_lists(wanted, names):
        if "*" in name and name not in names:
            pattern = re.compile(translate(re.sub(r"[\[?]", r"[\g<0>]", name)), re.IGNORECASE)
            if found := [j for j, each in enumerate(names) if pattern.match(each)]:
                places += found
                continue
        places.append(find_column(name, names, option))
    return places


def split_lists(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Split each value at its commas, unless it is a name as it stands."""
    return [x for value in wanted for x in ([value] if value in names else value.split(","))]
