"""The parameters that follow a function's number, for states A and B."""

import logging

from jostle.formats.gromacs.functions import FUNCTIONS, Parameters
from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.text import quoted

_log = logging.getLogger("jostle")

PERIODIC_DIHEDRALS = (1, 4, 9)


def read_parameters(line: Line, section: str, number: int, words: list[str]) -> Parameters:
    """Read the A state's parameters from the words after the function number."""
    count = FUNCTIONS[section, number].counts[0]
    if len(words) < count:
        raise line.error(f"Function {number} needs {count} parameters here, not {len(words)}.")
    values = tuple(line.number(word, "a parameter") for word in words[:count])
    if section == "dihedrals" and number in PERIODIC_DIHEDRALS and not values[2].is_integer():
        raise line.error(f"The multiplicity must be a whole number, not {words[2]}.")
    return values


def read_b_parameters(line: Line, section: str, number: int, words: list[str]) -> Parameters:
    """Read the B state's from the same words. They are A's, unless the line goes on."""
    counts = FUNCTIONS[section, number].counts
    if not counts[0] or len(words) == counts[0]:
        return read_parameters(line, section, number, words)
    check_count(line, words, counts)
    # A periodic dihedral may leave out B's multiplicity.
    rest = words[counts[0] :]
    return read_parameters(line, section, number, rest + words[len(rest) : counts[0]])


def remove_remark(words: list[str], counts: tuple[int, ...]) -> list[str]:
    """Return `words` without a remark that lacks its semicolon, which grompp skips.

    A remark starts with # or !, or with a letter after as many parameters as one of `counts`.
    Any other word may be an undefined macro.
    """
    for index, word in enumerate(words):
        if word[0] in "#!" or (index and index in counts and word[0].isalpha()):
            return words[:index]
    return words


def given_words(line: Line, section: str, number: int, words: list[str]) -> list[str]:
    """Return the parameters on a molecule's line, which may hold nothing else."""
    check_count(line, words, FUNCTIONS[section, number].counts)
    if words and "*" in words[-1]:
        return [*words[:-1], _without_factor(line, words[-1])]
    return words


def _without_factor(line: Line, word: str) -> str:
    """Read Martini 2's RUBBER_FC*1.0 as grompp does, which stops at the star."""
    value, _, factor = word.partition("*")
    if line.number(factor, "a factor") != 1:
        _log.warning("%s: %s is read as %s, as grompp does not multiply.", line, word, value)
    return value


def check_count(line: Line, words: list[str], counts: tuple[int, ...]) -> None:
    """Refuse a line unless `words` are as many parameters as one of `counts`."""
    for word in words:
        if word[0].isalpha() or word[0] == "_":
            raise line.error(
                f"Expected a parameter, not {quoted(word)}.",
                "If it is a macro, include the file that defines it, or define it in the mdp.",
            )
    if len(words) not in counts:
        raise line.error(f"This function takes {counts[0]} parameters, not {len(words)}.")
