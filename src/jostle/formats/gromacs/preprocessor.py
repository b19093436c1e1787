"""The C-like preprocessor of GROMACS topologies: includes, macros and conditionals."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from jostle.formats.gromacs.library import list_library_directories
from jostle.formats.input_warnings import report_warning
from jostle.formats.text import Place, quoted, read_lines
from jostle.formats.truncation import (
    create_truncation_error,
    lacks_final_newline,
    refuse_truncated_number,
)
from jostle.model import limits

_DIRECTIVE = re.compile(r"#\s*(\w*)\s*(.*)")
_INCLUDED_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
_WORD = re.compile(r"\w+")
_LEAP_MACRO = "_FF_AMBER_LEAP_ATOM_REORDERING"
_CONDITIONALS = ("ifdef", "ifndef", "else", "endif", "if", "elif")
_COMMANDS = ("include", "define", "undef", "error")


@dataclass(frozen=True, slots=True)
class Line(Place):
    """A line that is left after preprocessing, without its comment, and where it began.

    `in_leap_order` says whether the macro that asks for AMBER's order of atoms was defined there.
    """

    text: str = ""
    in_leap_order: bool = False


@dataclass
class _Conditional:
    opened: Place
    taken: bool
    in_else: bool = False


def preprocess(
    path: Path, defines: Mapping[str, str], include_dirs: Iterable[str | Path]
) -> Iterator[Line]:
    """Yield the lines of a topology that hold something, with included files in their places."""
    preprocessor = _Preprocessor(defines, [*map(Path, include_dirs), *list_library_directories()])
    yield from preprocessor.lines(path)
    if unused := sorted(defines.keys() - preprocessor.used_macros - {_LEAP_MACRO}):
        close = difflib.get_close_matches(unused[0], preprocessor.used_macros - defines.keys(), n=1)
        cause = f"The topology never uses these defined macros: {', '.join(unused)}."
        remedy = f"Did you mean {close[0]}?" if close else "Correct the definition, or remove it."
        report_warning(Place(path).error(cause, remedy))


def _check_last_line(path: Path, lines: list[str]) -> None:
    """Refuse a file that ends inside a section's name or a row of numbers."""
    last = lines[-1].lstrip()
    if last.startswith("[") and "]" not in last and lacks_final_newline(path):
        raise create_truncation_error(Place(path, len(lines)), "its bracket is not closed")
    # A count in [ molecules ] is checked against the coordinates.
    is_molecule_count = len(last.split()) < 3 and not last[:1].isdigit()
    if not is_molecule_count:
        refuse_truncated_number(path, lines, ";")


def _logical_lines(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield each line's number, text and comment, with continuations joined.

    As in grompp, a backslash continues the line even at the end of a comment.
    """
    pieces: list[str] = []
    if lines := read_lines(path):
        _check_last_line(path, lines)
    for number, physical in enumerate([*lines, ""], 1):
        text = physical.strip()
        if text.endswith("\\"):
            pieces.append(text[:-1])
            continue
        first = number - len(pieces)
        if pieces:
            text, pieces = " ".join([*pieces, text]), []
        text, _, comment = text.partition(";")
        yield first, text.strip(), comment


class _Preprocessor:
    def __init__(self, defines: Mapping[str, str], search_dirs: list[Path]) -> None:
        self.used_macros: set[str] = set()
        self._macros = dict(defines)
        self._search_dirs = search_dirs
        self._open_files: list[Path] = []
        self._included: set[tuple[int, int]] = set()
        self._includes = self._reread_bytes = 0
        self._room_to_grow = limits.MACRO_GROWTH

    def lines(self, path: Path) -> Iterator[Line]:
        self._open_files.append(path)
        conditionals: list[_Conditional] = []
        active = True
        for number, text, comment in _logical_lines(path):
            if directive := _DIRECTIVE.match(text):
                place, (name, argument) = Place(path, number), directive.groups()
                _refuse_capitals(place, name, text)
                if name in _CONDITIONALS:
                    self._branch(place, name, argument, conditionals)
                    active = all(conditional.taken for conditional in conditionals)
                elif active:
                    yield from self._obey(place, name, argument)
            elif active:
                if comment:  # grompp expands macros in comments too, which counts as a use
                    self.used_macros.update(filter(self._macros.get, _WORD.findall(comment)))
                if text:
                    yield self._expand(Line(path, number, text, _LEAP_MACRO in self._macros))
        if conditionals:
            cause = "This conditional has no #endif in its file."
            remedy = "Add one, or replace the file if it was cut short."
            report_warning(conditionals[-1].opened.error(cause, remedy))
        self._open_files.pop()

    def _branch(self, place: Place, name: str, argument: str, stack: list[_Conditional]) -> None:
        if name in ("if", "elif"):
            raise place.error(f"Topologies have no #{name}.", "Use #ifdef, #ifndef and #else.")
        if name in ("ifdef", "ifndef"):
            macro = _macro_name(place, name, argument)
            if all(conditional.taken for conditional in stack):
                self.used_macros.add(macro)
            stack.append(_Conditional(place, (macro in self._macros) == (name == "ifdef")))
            place.check(limits.CONDITIONAL_DEPTH, len(stack))
        elif not stack:
            raise place.error(f"This #{name} has no #ifdef or #ifndef before it.")
        elif name == "endif":
            stack.pop()
        elif stack[-1].in_else:
            raise place.error(f"The conditional on line {stack[-1].opened.line} has two #else.")
        else:
            stack[-1].taken, stack[-1].in_else = not stack[-1].taken, True

    def _obey(self, place: Place, name: str, argument: str) -> Iterator[Line]:
        if name == "include":
            yield from self.lines(self._find(place, argument))
        elif name == "define":
            macro = _macro_name(place, name, argument)
            self._macros[macro] = argument.removeprefix(macro).strip()
        elif name == "undef":
            self._macros.pop(_macro_name(place, name, argument), None)
        elif name == "error":
            raise place.error(f"The topology stops itself: #error {argument}")
        else:
            raise place.error(
                f"There is no preprocessor directive {quoted('#' + name)}.",
                "Use #include, #define, #undef, #ifdef, #ifndef, #else, #endif or #error. "
                "A comment starts with a semicolon.",
            )

    def _find(self, place: Place, argument: str) -> Path:
        match = _INCLUDED_NAME.match(argument)
        if match is None:
            raise place.error("#include needs a file name in double quotes.")
        name = match[1] or match[2]
        # grompp takes a relative directory from the including file's, not the working directory.
        bases = place.file.parent, Path()
        found = (base / directory for directory in self._search_dirs for base in bases)
        folders = list(dict.fromkeys([place.file.parent, *found]))
        for folder in folders:
            # Unlike Path.is_file, this is false for a name that is too long or out of reach.
            if os.path.isfile(folder / name):  # noqa: PTH113
                self._check_nesting(place, folder / name)
                return folder / name
        raise place.error(
            f"The included file {quoted(name)} is not in {' or '.join(map(str, folders))}.",
            "Put it beside this file, or name its folder in GMXLIB or among the include folders.",
        )

    def _check_nesting(self, place: Place, path: Path) -> None:
        if len(self._open_files) > limits.INCLUDE_DEPTH.most:
            (looping, times), *_ = Counter(map(Path.resolve, self._open_files)).most_common()
            if times > 1:
                raise place.error(
                    f"{looping.name} includes itself, directly or through other files.",
                    "Remove that #include, or guard it with #ifndef.",
                )
        place.check(limits.INCLUDE_DEPTH, len(self._open_files))
        self._includes = place.check(limits.INCLUDES, self._includes + 1)
        status = path.stat()
        if (identity := (status.st_dev, status.st_ino)) in self._included:
            self._reread_bytes += status.st_size
            place.check(limits.REREAD_BYTES, self._reread_bytes)
        self._included.add(identity)

    def _expand(self, line: Line) -> Line:
        """Replace whole words that are macros with values, and any macros in those values."""
        text = line.text
        self._room_to_grow += limits.MACRO_GROWTH_PER_LINE
        for _ in range(limits.MACRO_DEPTH):
            found = [word for word in _WORD.findall(text) if self._macros.get(word)]
            if not found:
                return line if text is line.text else replace(line, text=text)
            self.used_macros.update(found)
            growth = sum(len(self._macros[word]) for word in found)
            self._room_to_grow -= growth
            if self._room_to_grow < 0 or len(text) + growth > len(line.text) + limits.MACRO_GROWTH:
                break
            text = _WORD.sub(lambda word: self._macros.get(word[0]) or word[0], text)
        raise line.error(
            f"The macro {found[0]} expands without end, or to too much text.",
            "Look for macros that use each other over and over.",
        )


def _refuse_capitals(place: Place, name: str, text: str) -> None:
    """Refuse #ELSE and the like, which a branch that is not taken would swallow in silence."""
    is_known = name.lower() in _CONDITIONALS + _COMMANDS
    if is_known and not name.islower() and text[1:].startswith(name):
        raise place.error(f"Letter case counts in #{name}.", f"Write #{name.lower()}.")


def _macro_name(place: Place, directive: str, argument: str) -> str:
    if not argument:
        raise place.error(f"#{directive} needs the name of a macro.")
    return argument.split()[0]
