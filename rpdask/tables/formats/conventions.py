"""The tables that programs write, which announce themselves and need no options."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from rpdask.tables.grid import Declared, Record
from rpdask.tables.names import ORANGE_PREFIX

_ORANGE_TYPE = r"(?:[cdst]|continuous|discrete|string|text|time|basket|[^\t\n ]+(?: [^\t\n ]+)+|)"
_ORANGE_FLAG = r"(?:[cimw]|class|ignore|meta|weight|[^\t\n]*=[^\t\n]*|)"
_ORANGE_KNOWN = r"(?=(?:.*\t)?(?:c|d|continuous|discrete)(?:\t|$))"


def _read_gct(declared: Declared, records: list[Record], header: int) -> None:
    """Read the sizes: of genes and samples, and in version 1.3 of the annotations of each."""
    sizes = [int(cell) for cell in " ".join(records[1].cells).split() if cell.isdecimal()]
    n_columns, declared.n_header_rows = sizes[2:4] if len(sizes) >= 4 else (1, 0)
    declared.n_rows = sizes[0]
    for j in range(1, min(n_columns + 1, len(records[header].cells))):
        declared.roles[j] = "annotation"


def _read_geo(declared: Declared, records: list[Record], header: int) -> None:
    """Read what is said of each sample. A characteristic is written as "name: value"."""
    width = len(records[header].cells)
    rows: dict[str, Record] = {}
    for line, cells, _ in records[:header]:
        if not cells[0].startswith("!Sample_"):
            continue
        for j, cell in enumerate(cells[1:width], 1):
            name, value = cells[0].removeprefix("!Sample_"), cell
            if name.startswith("characteristics") and ":" in cell:
                name, value = map(str.strip, cell.split(":", 1))
            if name not in rows:
                rows[name] = Record(line, [name] + [""] * (width - 1))
            rows[name].cells[j] = rows[name].cells[j] or value
    declared.annotation_rows += rows.values()


def _read_orange(declared: Declared, records: list[Record], header: int) -> None:
    """Read the row of types, and the row of flags, which may be blank."""
    types, *below = records[header + 1 : header + 3]
    flags = below[0].cells if below and below[0].line == types.line + 1 else []
    declared.n_header_rows = 2 if flags else 1
    for j, kind in enumerate(types.cells):
        if kind in ("d", "discrete") or " " in kind:
            declared.levels[j] = None
        elif kind in ("s", "string", "text"):
            declared.roles[j] = "ID"
    for j, flag in enumerate(flags):
        if flag in ("c", "class"):
            declared.roles[j] = "label"
        elif flag in ("m", "meta"):
            declared.roles.setdefault(j, "annotation")
        elif flag in ("i", "ignore", "w", "weight"):
            declared.roles[j] = "annotation"


def _read_orange_prefixes(declared: Declared, records: list[Record], header: int) -> None:
    """Read the letters that stand before a # in each name, as in "cD#state"."""
    for j, name in enumerate(records[header].cells):
        found = ORANGE_PREFIX.match(name)
        letters = found[0] if found else ""
        if "c" in letters:
            declared.roles[j] = "label"
        elif "S" in letters and "i" not in letters:
            declared.roles[j] = "ID"
        elif "m" in letters or "i" in letters:
            declared.roles[j] = "annotation"
        if "D" in letters:
            declared.levels[j] = None


def _read_qiime_types(declared: Declared, records: list[Record], header: int) -> None:
    declared.n_header_rows = 1
    for j, kind in enumerate(records[header + 1].cells):
        if kind.casefold() == "categorical":
            declared.levels[j] = None


@dataclass(frozen=True)
class Convention:
    """How one program lays out its table. Patterns see each row with tabs between its cells."""

    name: str
    signature: str  # Searched for in the first and last rows. A group "header" starts the header.
    genes_in_rows: bool = True
    has_header: bool | None = None
    ids: str | None = None  # This and the next two are matched against the columns' names.
    label: str | None = None
    annotations: str | None = None
    # The first pattern that fits any column picks the samples, and its group is a sample's name.
    samples: tuple[str, ...] = ()
    missing: dict[str, str] = field(default_factory=dict)
    read_more: Callable[[Declared, list[Record], int], None] | None = None

    def declare(self, names: list[str], records: list[Record], header: int) -> Declared:
        """Work out what the convention says of a file with these columns."""
        declared = Declared(self.name, self.genes_in_rows)
        for j, name in enumerate(names):
            if self.ids and re.fullmatch(self.ids, name):
                declared.roles[j] = "ID"
            elif self.label and re.fullmatch(self.label, name):
                declared.roles[j] = "label"
            elif self.annotations and re.fullmatch(self.annotations, name):
                declared.roles[j] = "annotation"
            if name in self.missing:
                declared.missing[j] = self.missing[name]
        for pattern in self.samples:
            found = {j: x[1] for j, name in enumerate(names) if (x := re.fullmatch(pattern, name))}
            found = {j: name for j, name in found.items() if j and j not in declared.roles}
            if found:
                others = set(range(1, len(names))) - set(found) - set(declared.roles)
                declared.roles.update(dict.fromkeys(others, "annotation"))
                if len(set(found.values())) == len(found):
                    declared.sample_names = found
                break
        if self.read_more:
            self.read_more(declared, records, header)
        return declared


CONVENTIONS = (
    Convention("GCT", r"\A#1\.[23]\t*\n\d{1,9}[\t ]\d+.*\n(?P<header>.)", read_more=_read_gct),
    Convention(
        "GEO series matrix",
        r"^!series_matrix_table_begin\t*\n(?P<header>ID_REF\t)",
        read_more=_read_geo,
    ),
    Convention(
        "featureCounts",
        r"^(?P<header>\t?Geneid\tChr\tStart\tEnd\tStrand\tLength\t)",
        ids="Geneid",
        annotations="Chr|Start|End|Strand|Length|gene_name|gene_(bio)?type",
        samples=(r"(?:.*[/\\])?(.+?)(?:\.[bs]am)?",),
    ),
    Convention(  # One sample, which is counted in three ways.
        "STAR", r"\AN_unmapped(\t\d+){3}$", has_header=False, samples=("(column 2)",)
    ),
    Convention(
        "STAR", r"^(?P<header>gene_id\tgene_name\tgene_type\tunstranded)", samples=("(unstranded)",)
    ),
    Convention("STAR", r"\AN_unmapped\t", has_header=False),
    Convention("STAR", r"^N_unmapped\t.*\nN_multimapping\t"),
    Convention("HTSeq", r"^__no_feature\t.*\n__ambiguous\t"),
    Convention(
        "QIIME 2 feature table",
        r"^(?P<header>#(OTU|Feature) ?ID\t)",
        annotations="(?i)taxonomy|Consensus ?Lineage",
    ),
    Convention(
        "QIIME 2 metadata",
        r"^(?P<header>.*)\n#q2:types\t",
        genes_in_rows=False,
        read_more=_read_qiime_types,
    ),
    Convention(
        "MetaPhlAn",
        r"^(?P<header>#?clade_name\t)",
        annotations="NCBI_tax_id|clade_taxid|additional_species|coverage|estimated_number.*",
    ),
    Convention("MetaPhlAn", r"^k__\w+\t.*\n(k__\w+\t.*\n){0,3}k__\w+\|p__"),
    Convention(
        "MaxQuant",
        # A dot stands for a space, which R turns into one.
        r"\A(?P<header>(?=(.*\t)?(Majority.p|P)rotein.IDs\t).*\t(LFQ.i|Reporter.i|I)ntensity[ .])",
        ids="Protein.IDs",
        samples=("LFQ.intensity.(.+)", "Reporter.intensity.corrected.(.+)", "Intensity[ .](.+)"),
    ),
    Convention(
        "PLINK raw",
        r"\A(?P<header>#?FID\tIID\tPAT\tMAT\tSEX\tPHENOTYPE\t)",
        genes_in_rows=False,
        ids="#?FID|IID|PAT|MAT",
        label="PHENOTYPE",
        missing={"PHENOTYPE": "-9", "PAT": "0", "MAT": "0"},
    ),
    Convention(
        "Orange",
        rf"\A(?P<header>.*)\n{_ORANGE_KNOWN}{_ORANGE_TYPE}(?:\t{_ORANGE_TYPE})+\n"
        rf"{_ORANGE_FLAG}(?:\t{_ORANGE_FLAG})*$",
        genes_in_rows=False,
        read_more=_read_orange,
    ),
    Convention(
        "Orange",
        r"\A(?P<header>(.*\t)?(c|[cim][CDST]|[CDST][cim])#[^\d\t\n])",
        genes_in_rows=False,
        read_more=_read_orange_prefixes,
    ),
)
_LIBSVM = re.compile(r"(?:[-+\d.,]+(?:[\t ]\d+:[-+\w.]+)+\s*?\n){2}")


def recognize(records: list[Record], tail: str) -> tuple[Convention | None, int | None]:
    """Find the convention that a file follows, and which record is its header, if it says."""
    lines: list[str] = []
    places = {}
    for i, record in enumerate(records):
        if i and record.line > records[i - 1].line + records[i - 1].n_lines and i == 2:
            lines.append("")  # Orange's third row counts even if it is blank.
        places[len(lines)] = i
        lines.append("\t".join(record.cells).replace("\n", " "))
    text = "\n".join([*lines, tail])
    if _LIBSVM.match(text):
        raise ValueError(
            "it is in LIBSVM's format of index:value pairs, which is not read. Convert it, or load "
            "it in Python with sklearn.datasets.load_svmlight_file."
        )
    for convention in CONVENTIONS:
        if found := re.search(convention.signature, text, re.MULTILINE):
            if "header" not in found.groupdict():
                return convention, None
            header = places.get(text.count("\n", 0, found.start("header")))
            if header is not None and header + 1 < len(records):
                return convention, header
    return None, None
