"""X-PLOR's parameter files, in which every line starts with its kind."""

import re
from collections.abc import Iterator
from pathlib import Path

from jostle.formats.charmm.header import record_header_options
from jostle.formats.charmm.parameters import Parameters, Table
from jostle.formats.charmm.statements import Statement, is_number
from jostle.formats.text import Place, quoted
from jostle.model.errors import InputError

# Keywords count by their first four letters. Hydrogen bonds are for analysis only.
_IDLE = {"SET", "END", "HBON", "AEXP", "REXP", "HAEX", "AAEX"}
_MARKS = re.compile(r"([{}!])")
_MULTIPLE = re.compile(r"\bMULT[A-Z]*\s*=?\s*(?=[0-9])")
_TYPICAL_LINE = re.compile(
    r"REMARK|SET ECHO|\{|(?:BOND|ANGL|DIHE|IMPR|NONB|NBFI)\S*(?: \S+){1,4} (?:MULT|-?[0-9]*\.[0-9])"
)
_TYPICAL_OF_CHARMM = re.compile(
    r"(?:READ|MASS|RESI|PRES) |(?:ATOM|BOND|ANGL|THET|DIHE|PHI|IMP|CMAP|NONB|NBFI|NBTA)\S*$"
    r"|NONB\S* (?:NBXM|E14F|CUTN|ATOM)"
)


class NotXplor(InputError):
    """A line is of no kind that X-PLOR has, so the file may be in another format."""


def is_xplor(lines: list[str]) -> bool:
    """Say whether the first line that only one of the two formats could have is X-PLOR's."""
    for line in lines:
        text = " ".join(line.partition("!")[0].upper().split())
        if _TYPICAL_OF_CHARMM.match(text):
            return False
        if _TYPICAL_LINE.match(text):
            return True
    return False


def read_xplor(path: Path, lines: list[str], parameters: Parameters) -> None:
    """Add a file's parameters."""
    statements = _statements(path, lines)
    for whole in statements:
        keyword, line = whole.words[0][:4], Statement(whole.place, whole.words[1:])
        if keyword in ("BOND", "ANGL", "DIHE", "IMPR", "NONB", "NBFI") and not line.words:
            raise _not_xplor(whole)  # but the heading of one of CHARMM's sections
        if keyword == "BOND":
            names, values = line.split(2, (2,), "a bond's two types, constant and length")
            parameters.bonds.put(names, (values,), line.place)
        elif keyword == "ANGL":
            _angle(line, parameters.angles)
        elif keyword in ("DIHE", "IMPR"):
            table = parameters.dihedrals if keyword == "DIHE" else parameters.impropers
            _torsion(line, statements, table)
        elif keyword == "NONB":
            names, values = line.split(1, (4,), "a type, ε, σ, and the same for 1-4 pairs")
            parameters.lennard_jones.put(names, (values,), line.place)
        elif keyword == "NBFI":
            names, (a, b, a_14, b_14) = line.split(2, (4,), "two types, A, B, and the same for 1-4")
            parameters.pair_fixes.put(names, ((b, a, b_14, a_14),), line.place)
        elif keyword == "NBON":
            record_header_options(_join_options(whole, statements), parameters)
        elif keyword not in _IDLE:
            raise _not_xplor(whole)


def _not_xplor(line: Statement) -> NotXplor:
    cause = f"Expected an X-PLOR parameter, not {quoted(' '.join(line.words))}."
    return NotXplor(cause, file=line.place.file, line=line.place.line)


def _statements(path: Path, lines: list[str]) -> Iterator[Statement]:
    """Yield the lines without their remarks and comments. Braces nest, and span lines."""
    opened: list[int] = []
    for number, line in enumerate(lines, 1):
        text = line.upper()
        if not opened and text.lstrip().startswith(("REMARK", "*")):
            continue
        kept = []
        for piece in _MARKS.split(text):
            if piece == "{":
                opened.append(number)
            elif opened:
                if piece == "}":
                    opened.pop()
            elif piece == "!":
                break
            else:
                kept.append(piece)
        if words := _MULTIPLE.sub("MULTIPLE= ", " ".join(kept)).split():
            yield Statement(Place(path, number), words)
    if opened:
        raise Place(path, opened[0]).error("The comment that opens here has no closing brace.")


def _join_options(line: Statement, statements: Iterator[Statement]) -> Statement:
    """Return the NBONDS statement that starts at `line`, up to its END."""
    words = list(row := line.words)
    while "END" not in row:
        if (following := next(statements, None)) is None:
            raise line.place.error("NBONDS has no END.")
        words += (row := following.words)
    return Statement(line.place, words)


def _angle(line: Statement, table: Table) -> None:
    if "COS" in line.words[5:]:
        raise line.place.error("Angles that are harmonic in their cosine are not supported.")
    has_ub = line.words[5:6] == ["UB"]
    plain = Statement(line.place, line.words[:5] + line.words[5 + has_ub :])
    layout = "an angle's three types, constant and angle, and perhaps UB and two values"
    names, values = plain.split(3, (4,) if has_ub else (2,), layout)
    table.put(names, ((*values, 0.0, 0.0)[:4],), line.place)


def _torsion(line: Statement, statements: Iterator[Statement], table: Table) -> None:
    count, words = 1, line.words
    if words[4:5] == ["MULTIPLE="]:
        count = line.place.integer("".join(words[5:6]), "the number of terms")
        words = words[:4] + words[6:]
    names, first = Statement(line.place, words).torsion(4)
    terms = [first]
    while len(terms) < count and (row := next(statements, None)) and is_number(row.words[0]):
        terms.append(row.torsion(0)[1])
    if len(terms) != count:
        raise line.place.error(f"The {table.term} declares {count} terms, but has {len(terms)}.")
    # X-PLOR adds the phase that CHARMM subtracts.
    signed = tuple((k, n, -angle if n else angle) for k, n, angle in terms)
    table.put(names, signed, line.place, counted=True)
