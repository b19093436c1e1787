"""CHARMM's parameter (prm), stream (str) and topology (rtf) files, read as NAMD reads them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from jostle.formats.charmm.header import record_header_options
from jostle.formats.charmm.parameters import Parameters
from jostle.formats.charmm.statements import Statement, is_number
from jostle.formats.text import Place, is_integer, quoted
from jostle.formats.truncation import create_truncation_error, lacks_final_newline
from jostle.model import limits

# Keywords count by their first four letters.
_SYNONYMS = {"THET": "ANGL", "PHI": "DIHE", "IMPH": "IMPR", "NBON": "NONB", "NBTH": "THOL"}
_TOPOLOGY_KEYWORDS = {"RESI", "PRES", "DECL", "DEFA", "AUTO"}
_IDLE_COMMANDS = {"SET", "BOML", "BOMB", "WRNL", "PRNL", "IOFO"}
_SCRIPT_COMMANDS = {"GOTO", "LABE", "STRE", "OPEN", "CALC", "STOP"}
_OPTIONS = {
    *("NBXM", "GROU", "CDIE", "RDIE", "SHIF", "FSHI", "SWIT", "FSWI", "VATO", "VGRO", "VDIS"),
    *("VSWI", "VFSW", "VSHI", "CUTN", "CTOF", "CTON", "EPS", "E14F", "WMIN", "GEOM", "ARIT"),
}
_SIGMA_PER_HALF_RMIN = 2 ** (5 / 6)
_REMOVE_SCRIPT = "Keep only the parameters that the script would read, as NAMD also requires."


def read_prm(path: Path, lines: list[str], parameters: Parameters) -> None:
    """Add a file's parameters. END does not stop the reading, but RETURN does."""
    reader = _Reader(_statements(path, lines), parameters)
    reader.read()
    has_title = next((line for line in lines if line.strip()), "").lstrip().startswith("*")
    # Complete files often lack END, so that alone is no evidence.
    if reader.lacks_end(has_title) and lacks_final_newline(path):
        raise create_truncation_error(Place(path, len(lines)), "its last block has no END")


def _statements(path: Path, lines: list[str]) -> Iterator[Statement]:
    """Yield the lines that are not titles or comments, joining those that end in a hyphen."""
    held: Statement | None = None
    for number, line in enumerate(lines, 1):
        words = line.partition("!")[0].upper().split()
        if held and _is_header(held) and len(words) > 3 and all(map(is_number, words[1:])):
            yield held  # the rest of its options were deleted
            held = None
        if not held and (not words or words[0].startswith("*")):
            continue
        statement = held or Statement(Place(path, number), [])
        continued = words[-1:] == ["-"]
        statement.words.extend(words[:-1] if continued else words)
        held = statement if continued else None
        if statement.words and not continued:
            yield statement
    if held and held.words:
        yield held


def _is_header(statement: Statement) -> bool:
    return bool(statement.words) and statement.words[0][:4] in ("NONB", "NBON")


class _Reader:
    def __init__(self, statements: Iterator[Statement], parameters: Parameters) -> None:
        self._statements, self._parameters = statements, parameters
        self._section = ""
        self._is_block_open = self._has_read_command = self._has_mass_records = False
        self._readers: dict[str, Callable[[Statement], None]] = {
            "ATOM": self._unexpected,
            "BOND": self._bond,
            "ANGL": self._angle,
            "DIHE": lambda line: parameters.dihedrals.add(*line.torsion(4), line.place),
            "IMPR": self._improper,
            "CMAP": self._cmap,
            "NONB": self._lennard_jones,
            "NBFI": self._pair_fix,
            "NBTA": self._pair_table,
            "THOL": self._pair_thole,
            "HBON": lambda line: None,  # for analysis only
        }

    def read(self) -> None:
        for line in self._statements:
            word = line.words[0]
            keyword = _SYNONYMS.get(word[:4], word[:4])
            if keyword not in (*_IDLE_COMMANDS, "IF", "ENDI"):
                self._is_block_open = keyword not in ("END", "RETU")
            if keyword == "RETU":
                return
            if keyword in self._readers:
                self._section = keyword
                if keyword in ("NONB", "THOL"):
                    record_header_options(line, self._parameters)
            elif keyword in _OPTIONS and self._section in ("NONB", "NBFI", "NBTA"):
                record_header_options(line, self._parameters)
            elif not self._obey(keyword, line):
                self._readers.get(self._section, self._unexpected)(line)

    def lacks_end(self, has_title: bool) -> bool:
        """Return whether the file stopped inside a block, and is of a kind that usually has END.

        Those are stream files, and files with a title and MASS records.
        """
        needs_end = self._has_read_command or (has_title and self._has_mass_records)
        return self._is_block_open and needs_end

    def _obey(self, keyword: str, line: Statement) -> bool:
        """Act on a line that is a command, and say whether it was one."""
        is_version = not self._section and len(line.words) < 3 and all(map(is_integer, line.words))
        if keyword == "MASS":
            self._mass(line)
        elif keyword == "READ":
            self._read_command(line)
        elif keyword in _TOPOLOGY_KEYWORDS or is_version:
            self._topology()
        elif keyword == "IF":
            self._condition(line)
        elif keyword in _SCRIPT_COMMANDS:
            raise line.place.error(f"The command {line.words[0]} is not supported.", _REMOVE_SCRIPT)
        else:
            return keyword in _IDLE_COMMANDS or keyword in ("END", "ENDI")
        return True

    def _read_command(self, line: Statement) -> None:
        kind = "".join(line.words[1:2])[:4]
        if kind not in ("RTF", "PARA") or {"NAME", "UNIT"} & set(line.words):
            raise line.place.error(
                f"The command {quoted(' '.join(line.words))} is not supported.",
                "List each file of parameters by itself.",
            )
        self._has_read_command = True
        if kind == "RTF":
            self._topology()

    def _topology(self) -> None:
        """Pass over residue definitions, up to their END. The psf has taken their place."""
        for line in self._statements:
            if line.words[0] == "READ" and "".join(line.words[1:2]).startswith("PARA"):
                raise line.place.error(
                    "The topology before these parameters has no END.", "Add one above this line."
                )
            if line.words[0] == "END":
                self._is_block_open = False
                return
            if line.words[0] == "MASS":
                self._mass(line)

    def _condition(self, line: Statement) -> None:
        """Pass over an IF that only sets variables or message levels, and refuse any other."""
        depth, inner = 0, line
        while True:
            action = next((word for word in inner.words[::4] if word != "IF"), "")[:4]
            depth += {"THEN": 1, "ENDI": -1}.get(action, 0)
            if action not in {*_IDLE_COMMANDS, "THEN", "ELSE", "ENDI"}:
                raise line.place.error(
                    "An IF that chooses among parameters is not supported.", _REMOVE_SCRIPT
                )
            if depth <= 0:
                return
            inner = next(self._statements, Statement(line.place, []))

    def _unexpected(self, line: Statement) -> None:
        raise line.place.error(
            f"Expected a section, such as BONDS, not {quoted(' '.join(line.words))}.",
            "Is this a parameter file in CHARMM's format?",
        )

    def _mass(self, line: Statement) -> None:
        (_, word, name), _ = line.split(3, (1, 2), "MASS, a number, a type and a mass")
        number = line.place.integer(word, "the type's number")
        self._parameters.type_numbers.setdefault(number, set()).add(name)
        self._has_mass_records = True
        if len(line.words) > 4:
            self._parameters.type_elements[name] = line.words[4]

    def _bond(self, line: Statement) -> None:
        names, values = line.split(2, (2,), "a bond's two types, constant and length")
        self._parameters.bonds.put(names, (values,), line.place)

    def _angle(self, line: Statement) -> None:
        if "COS" in line.words[5:]:
            raise line.place.error("Angles that are harmonic in their cosine are not supported.")
        names, values = line.split(3, (2, 4), "an angle's three types, and 2 or 4 values")
        self._parameters.angles.put(names, ((*values, 0.0, 0.0)[:4],), line.place)

    def _improper(self, line: Statement) -> None:
        names, values = line.torsion(4)
        self._parameters.impropers.put(names, (values,), line.place)

    def _cmap(self, line: Statement) -> None:
        names, (size,) = line.split(8, (1,), "a CMAP's eight types and its size")
        if size < 3 or not size.is_integer():
            raise line.place.error(f"A CMAP's size must be a whole number above 2, not {size:g}.")
        line.place.check(limits.CMAP_SIZE, int(size))
        grid: list[float] = []
        while len(grid) < size**2:
            row = next(self._statements, None)
            if row is None or not is_number(row.words[0]):
                break
            grid += row.split(0, (len(row.words),), "a CMAP's energies")[1]
        if len(grid) != size**2:
            raise line.place.error(f"The CMAP needs {size**2:.0f} values, but has {len(grid)}.")
        self._parameters.cmaps.put(names, (tuple(grid),), line.place)

    def _lennard_jones(self, line: Statement) -> None:
        names, values = line.split(1, (3, 6), "a type and 3 or 6 Lennard-Jones values")
        ordinary, special = (
            (-depth, radius * _SIGMA_PER_HALF_RMIN) for depth, radius in (values[1:3], values[-2:])
        )
        self._parameters.lennard_jones.put(names, (ordinary + special,), line.place)

    def _pair_fix(self, line: Statement) -> None:
        names, values = line.split(2, (2, 4), "an NBFIX's two types, and 2 or 4 values")
        ordinary, special = (
            (-2 * depth * r**6, -depth * r**12) for depth, r in (values[:2], values[-2:])
        )
        self._parameters.pair_fixes.put(names, (ordinary + special,), line.place)

    def _pair_table(self, line: Statement) -> None:
        (*pair, table), _ = line.split(3, (0,), "two types and a table's name")
        self._parameters.pair_tables[tuple(sorted(pair))] = table, line.place

    def _pair_thole(self, line: Statement) -> None:
        names, values = line.split(2, (1,), "two types and a Thole factor")
        self._parameters.pair_tholes.put(names, (values,), line.place)
