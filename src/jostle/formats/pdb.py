"""The Protein Data Bank's format (pdb), as simulation programs write it."""

import itertools
import logging
import re
import string
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jostle.formats.columns import (
    character_matrix,
    column,
    digit_codes,
    name_codes,
    refuse_tabs,
    to_names,
    to_numbers,
)
from jostle.formats.coordinates import Coordinates, frame_title, printable_labels
from jostle.formats.kinds import CoordinateFormat
from jostle.formats.pdb_topology import flag_polymer_ends, list_nonstandard_bonds
from jostle.formats.text import Place, decode, read_raw_lines
from jostle.formats.truncation import TRUNCATION_REMEDY, lacks_final_newline
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.box import Box
from jostle.model.certain_elements import find_certain_elements
from jostle.model.drude import joint_masses
from jostle.model.elements import parse_element_symbols
from jostle.model.errors import InputError
from jostle.model.molecules import flag_label_changes
from jostle.model.results import Frame
from jostle.model.system import Labels, System
from jostle.model.units import ANGSTROM

_log = logging.getLogger("jostle")

_ATOM_RECORDS = (b"ATOM", b"HETATM")
_LAST_NUMBER_COLUMN, _LAST_COLUMN = 66, 78
_POINTS = np.array([34, 42, 50])
_LARGEST_RESIDUE, _LARGEST_SERIAL = 9999, 99_999
_BLANK_ATOM = b"ATOM".ljust(54) + b"  1.00  0.00".ljust(26) + b"\n"
_RESIDUE = re.compile(r"(-?[0-9]+) *([A-Za-z]?)")
_CHAIN_CHARACTERS = list(string.ascii_uppercase + string.ascii_lowercase + string.digits)
_CELL_COLUMNS = ((6, 15), (15, 24), (24, 33), (33, 40), (40, 47), (47, 54))


@dataclass(frozen=True, eq=False)
class Pdb:
    """The atoms in file order. Positions are in nm; occupancies and betas as written, or 0."""

    positions: Floats
    occupancies: Floats
    betas: Floats
    box: Box | None
    labels: Labels


def read_pdb(path: str | Path, *, require_valid_cell: bool = False) -> Pdb:
    """Read the first model of a pdb file. Atom serial numbers are not used.

    An invalid CRYST1 gives no box, since NAMD never reads it; or with `require_valid_cell`, raises.
    """
    path = Path(path)
    lines = read_raw_lines(path)
    rows = _first_model(path, lines)

    def place_of(atom: int) -> Place:
        return Place(path, rows[atom] + 1)

    refuse_tabs([lines[row][: _LAST_NUMBER_COLUMN + 1].rstrip(b"\t") for row in rows], place_of)
    atom_lines = [lines[row].partition(b"\t")[0] for row in rows]
    matrix = _aligned(character_matrix(atom_lines, _LAST_COLUMN + 1))
    for fault, is_faulty in (
        ("line ends before column 54", matrix[:, 53] == 0),
        ("x starts before column 31", _starts_early(matrix)),
    ):
        for atom in np.flatnonzero(is_faulty).tolist():
            remedy = "x, y and z belong in columns 31 to 54."
            raise place_of(atom).error(f"The atom's {fault}.", remedy)

    if rows[-1] == len(lines) - 1 and lacks_final_newline(path):
        _refuse_truncated_line(atom_lines, place_of(-1))

    def numbers(start: int, stop: int, meaning: str, blank: bytes = b"") -> Floats:
        fields = column(matrix, start, stop)
        fields[fields == b""] = blank
        meaning = f"{meaning}, in columns {start + 1} to {stop}"
        return to_numbers(fields, place_of, meaning)

    axes = [numbers(30 + 8 * k, 38 + 8 * k, axis) for k, axis in enumerate("xyz")]
    return Pdb(
        np.column_stack(axes) * ANGSTROM,
        numbers(54, 60, "the occupancy", blank=b"0"),
        numbers(60, 66, "the beta value", blank=b"0"),
        _read_cell(path, lines, require_valid_cell),
        _read_labels(matrix),
    )


def _refuse_truncated_line(atom_lines: list[bytes], last_line: Place) -> None:
    """Refuse a file whose last line lacks columns of occupancy or beta that the one above has."""
    last_length = len(atom_lines[-1])
    if last_length < min(len(atom_lines[-2:][0].rstrip()), _LAST_NUMBER_COLUMN):
        raise last_line.error(
            f"The file ends at column {last_length}, within the last atom's values.",
            TRUNCATION_REMEDY,
        )


def _read_labels(matrix: Integers) -> Labels:
    """Read the label columns. An optional array is None if it is blank for every atom."""

    def read_names(start: int, stop: int) -> Strings:
        return to_names(column(matrix, start, stop))

    residue_numbers, insertion_codes = _parse_residue_ids(read_names(22, 27))
    optional = {
        "elements": parse_element_symbols(read_names(76, 78)),
        "chain_ids": read_names(21, 22),
        "segment_ids": read_names(72, 76),
        "insertion_codes": insertion_codes,
    }
    stated = {name: values for name, values in optional.items() if (values != "").any()}
    return Labels(read_names(12, 16), read_names(17, 21), residue_numbers, **stated)


def _first_model(path: Path, lines: list[bytes]) -> list[int]:
    """Return the indices of the atom lines before the first END or ENDMDL that follows one."""
    records = np.strings.upper(np.array(lines, dtype="S6"))
    is_atom = np.any([np.strings.startswith(records, name) for name in _ATOM_RECORDS], axis=0)
    rows = np.flatnonzero(is_atom)
    if not len(rows):
        raise InputError("The file has no ATOM or HETATM records.", "Is it a pdb file?", file=path)
    ends = np.flatnonzero(np.isin(np.strings.strip(records), [b"END", b"ENDMDL"]))
    ends = ends[(ends > rows[0]) & (ends < rows[-1])]
    if len(ends):
        _log.warning("%s goes on after line %d. Only its first model is used.", path, ends[0] + 1)
        rows = rows[rows < ends[0]]
    return list(rows.tolist())


def _aligned(matrix: Integers) -> Integers:
    """Undo the shift of one column that a serial number of six digits causes in some writers."""
    shifted = (matrix[:, _POINTS + 1] == ord(".")).all(axis=1)
    shifted &= np.strings.isdigit(column(matrix, 11, 12))
    matrix[shifted, :-1] = matrix[shifted, 1:]
    return matrix


def _starts_early(matrix: Integers) -> Integers:
    """Flag the lines in which x would lose its sign or its first digit."""
    edge = column(matrix, 29, 31)
    is_number = np.strings.isdigit(np.strings.lstrip(edge, b"-"))
    return np.asarray(is_number & (np.strings.str_len(edge) == 2))


def _parse_residue_ids(fields: Strings) -> tuple[Integers, Strings]:
    """Return the residue numbers and the insertion codes in `fields`, columns 23 to 27.

    A number in hexadecimal, base 36 or asterisks is taken as the previous number plus one.
    """
    starts = np.flatnonzero(np.append(True, fields[1:] != fields[:-1]))
    numbers, codes = [0], []
    for text in fields[starts].tolist():
        following = numbers[-1] + 1
        in_hexadecimal = following > _LARGEST_RESIDUE and text.lower() == f"{following:x}"
        decimal = None if in_hexadecimal else _RESIDUE.fullmatch(text)
        numbers.append(int(decimal[1]) if decimal else following)
        codes.append(decimal[2] if decimal else "")
    atom_counts = np.diff(starts, append=len(fields))
    return np.repeat(np.array(numbers[1:], np.int32), atom_counts), np.repeat(codes, atom_counts)


def _read_cell(path: Path, lines: list[bytes], is_required: bool) -> Box | None:
    """Read the first CRYST1. Edges of 0 or 1 Å stand for no cell."""
    for number, line in enumerate(lines, 1):
        if line[:6].upper() == b"CRYST1":
            place = Place(path, number)
            try:
                return _cell_of(place, decode(line))
            except InputError as error:
                if is_required:
                    cause = f"CRYST1 gives no box. {error.cause}"
                    raise place.error(cause, "Correct the record, or delete it.") from None
                break
    return None


def _cell_of(place: Place, line: str) -> Box | None:
    words = line[6:].split()[:6]
    if len(words) < 6 or any(word.count(".") > 1 for word in words):
        words = [line[start:stop].strip() for start, stop in _CELL_COLUMNS]
    values = np.array([place.number(word, "the cell") for word in words])
    if (values[:3] <= 1).all():
        return None
    return Box.from_lengths_and_angles(values[:3] * ANGSTROM, values[3:])


def pdb_content(
    title: str,
    positions: Floats,
    box: Box | None,
    labels: Labels | None,
    *,
    is_extra: Integers | None = None,
    polymer_ends: Integers | None = None,
    bonds: Integers | None = None,
) -> bytes:
    """Return a pdb file, from positions in nm.

    Serial numbers wrap at 100,000 and residue numbers at 10,000, so that the columns never shift.
    Names are cut to four characters. Without `labels`, every atom is an X in a residue UNK.

    Args:
        is_extra: flags virtual sites and Drude particles. Without an element, they are marked EP.
        polymer_ends: flags the atoms that a TER record follows. One also follows each chain and
            each segment.
        bonds: pairs of atoms for CONECT records, which are omitted if the serial numbers wrap.
    """
    count = len(positions)
    labels = printable_labels(labels, count, 4)
    lines = _format_labels(labels)
    lines[:, 30:54] = _coordinate_codes(positions / ANGSTROM).reshape(count, -1)
    if is_extra is not None:
        lines[is_extra & (lines[:, 77] == ord(" ")), 76:78] = list(b"EP")
    is_end = flag_label_changes(labels, "chain_ids", "segment_ids")
    if polymer_ends is not None:
        is_end |= polymer_ends
    chains = np.split(lines, np.flatnonzero(is_end) + 1)
    heading = f"REMARK    {' '.join(title.splitlines())}\n"
    if box is not None:
        lengths = "".join(f"{length:9.3f}" for length in box.lengths / ANGSTROM)
        heading += f"CRYST1{lengths}{''.join(f'{x:7.2f}' for x in box.angles)} P 1           1\n"
    body = b"TER\n".join(chain.tobytes() for chain in chains)
    connections = b"" if bonds is None or count > _LARGEST_SERIAL else _format_bonds(bonds)
    return heading.encode("ascii", "replace") + body + connections + b"END\n"


def _format_labels(labels: Labels) -> Integers:
    """Return an ATOM record for each atom, as character codes, without the coordinates."""
    count = len(labels.atom_names)
    lines = np.tile(np.frombuffer(_BLANK_ATOM, np.uint8), (count, 1))

    def write_column(start: int, width: int, texts: Strings | None) -> None:
        if texts is not None:
            padded = np.strings.ljust(texts.astype(f"U{width}"), width)
            lines[:, start : start + width] = name_codes(padded)

    names, elements = labels.atom_names.astype("U4"), labels.elements
    # Columns 13 and 14 hold the element's symbol, right-aligned, unless the name fills all four.
    is_indented = np.strings.str_len(names) < 4
    if elements is not None:
        is_indented &= np.strings.str_len(elements) < 2
        write_column(76, 2, np.strings.rjust(np.strings.upper(elements), 2))
    lines[:, 6:11] = digit_codes(np.arange(1, count + 1) % (_LARGEST_SERIAL + 1), 5)
    write_column(12, 4, np.where(is_indented, np.strings.add(" ", names), names))
    write_column(17, 4, np.strings.rjust(labels.residue_names, 3))
    lines[:, 22:26] = digit_codes(labels.residue_numbers, 4)
    write_column(26, 1, labels.insertion_codes)
    write_column(72, 4, labels.segment_ids)
    if labels.chain_ids is not None:
        write_column(21, 1, _shorten_chain_ids(labels.chain_ids))
    return lines


def _shorten_chain_ids(chain_ids: Strings) -> Strings:
    """Replace each ID of several characters by one that no other chain has, while any is left."""
    distinct, indices = np.unique(chain_ids, return_inverse=True)
    unused = [each for each in _CHAIN_CHARACTERS if each not in distinct] or _CHAIN_CHARACTERS
    substitutes = itertools.cycle(unused)
    return np.array([each if len(each) < 2 else next(substitutes) for each in distinct])[indices]


def _format_bonds(bonds: Integers) -> bytes:
    """Return CONECT records, which list each bond from both ends, with up to four in a record."""
    serials = np.unique(np.concatenate([bonds, bonds[:, ::-1]]) + 1, axis=0).tolist()
    return "".join(
        f"CONECT{serial:5d}{''.join(f'{partner:5d}' for _, partner in batch)}\n"
        for serial, pairs in itertools.groupby(serials, lambda pair: pair[0])
        for batch in itertools.batched(pairs, 4)
    ).encode()


def _coordinate_codes(values: Floats) -> Integers:
    """Print values in 8 columns, with three decimals or as many as there is room for."""
    if not (np.abs(values) < 99_999).all():
        raise InputError(
            "A pdb file cannot hold coordinates that are huge or not finite.", "Use another format."
        )
    codes = np.empty((*values.shape, 8), np.uint8)
    for places in (1, 2, 3):
        whole = np.rint(values * 10**places)
        fits = (whole > -(10**6)) & (whole < 10**7)
        codes[fits] = digit_codes(whole[fits], 8, places)
    return codes


def _read(path: Path) -> Coordinates:
    contents = read_pdb(path, require_valid_cell=True)
    return Coordinates(contents.positions, box=contents.box, labels=contents.labels)


def _write(path: Path, system: System, frame: Frame) -> dict[Path, bytes]:
    title = frame_title(system, frame)
    elements = find_certain_elements(system)
    labels = replace(printable_labels(system.labels, len(system), 4), elements=elements)
    content = pdb_content(
        title,
        frame.positions,
        frame.box,
        labels,
        is_extra=joint_masses(system.masses, system.drude) == 0,
        polymer_ends=None if system.labels is None else flag_polymer_ends(system, labels),
        bonds=list_nonstandard_bonds(system, labels, elements, frame.positions),
    )
    return {path: content}


PDB = CoordinateFormat(
    name="a pdb file",
    suffixes=(".pdb", ".ent"),
    start=rb"(.*\n)*?(ATOM |HETATM|CRYST1|REMARK)",
    read=_read,
    write=_write,
)
