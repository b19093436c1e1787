"""Every text format, saved in every usual way, gives the same result or names what is wrong."""

import bz2
import codecs
import dataclasses
import gzip
import lzma
import re
import struct
from collections.abc import Mapping

import numpy as np
import pytest

from jostle import InputError, read_coordinates
from samples import SAMPLES

TEXT_FORMATS = [name for name, sample in SAMPLES.items() if sample.remark]
# In Latin-1 these are not valid UTF-8, and Python takes the last two for a space and a line's end.
REMARK = "Ångström ± 5°\xa0\x85 µ"
# Names of files and macros, the preprocessor's directives and Tcl's own words have only one case.
ONE_CASE = r"(\ba\.(?:itp|psf|pdb|prm)|(?m:^#[a-z]+)|-DSTIFF|\bSTIFF|\bset edge|\{edge\}|\bout\b)"


def recased(text, change):
    pieces = re.split(ONE_CASE, text)
    return "".join(piece if k % 2 else change(piece) for k, piece in enumerate(pieces))


def with_remarks(text, sample):
    pattern, replacement = sample.remark
    return re.sub(pattern, replacement.replace("@", REMARK), text)


VARIATIONS = {
    "CRLF": lambda text, _: text.replace("\n", "\r\n"),
    "CR": lambda text, _: text.replace("\n", "\r"),
    "byte-order mark": lambda text, _: "\ufeff" + text,
    "no last line end": lambda text, _: text.rstrip("\n"),
    "trailing spaces": lambda text, _: text.replace("\n", " \t\n"),
    "tabs": lambda text, _: re.sub(" +", "\t", text),
    "capitals": lambda text, _: recased(text, str.upper),
    "small letters": lambda text, _: recased(text, str.lower),
    # A line that is continued must be followed by its continuation.
    "blank lines": lambda text, _: "\n" + re.sub(r"(?<![\\-])(?<!continued)\n", "\n\n  \n", text),
    "UTF-8 comments": with_remarks,
    "Latin-1 comments": lambda text, sample: with_remarks(text, sample).encode("latin-1"),
}
REFUSALS = {
    ("gro", "tabs"): "has a tab",
    ("pdb", "tabs"): "has a tab",
    ("top", "small letters"): "Letter case counts in types. Did you mean N",
    ("itp", "small letters"): "Letter case counts in types. Did you mean n",
}
PACKINGS = {
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 unmarked": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}
# What says where and how something was written, and not what it means.
INCIDENTAL = {"title", "keywords", "script"}


def contents(value):
    """Return everything in a result as plain values, with names in small letters."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name not in INCIDENTAL]
        return {name: contents(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: contents(each) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        return contents(value.tolist())
    if isinstance(value, list | tuple):
        return [contents(each) for each in value]
    return value.lower() if isinstance(value, str) else value


@pytest.mark.parametrize("variation", VARIATIONS)
@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_the_same_result_or_the_cause(tmp_path, name, variation):
    sample = SAMPLES[name]
    path = sample.write(tmp_path)
    expected = contents(sample.read(tmp_path))
    varied = VARIATIONS[variation](path.read_text("utf-8"), sample)
    path.write_bytes(varied if isinstance(varied, bytes) else varied.encode())
    if "comments" in variation:
        assert (
            "Ångström ±".encode("latin-1" if "Latin" in variation else "utf-8") in path.read_bytes()
        )
    if (name, variation) in REFUSALS:
        with pytest.raises(InputError, match=REFUSALS[name, variation]):
            sample.read(tmp_path)
    else:
        assert contents(sample.read(tmp_path)) == expected


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_what_is_not_plain_text_is_named(tmp_path, name):
    path = SAMPLES[name].write(tmp_path)
    text = path.read_text("utf-8")
    for pack in PACKINGS.values():
        path.write_bytes(pack(text))
        with pytest.raises(InputError, match="The file is not plain text") as caught:
            SAMPLES[name].read(tmp_path)
        assert caught.value.file == path


@pytest.mark.parametrize("title", ["", "  ", "7 waters"])
@pytest.mark.parametrize("name", ["gro", "rst7", "old prmtop"])
def test_a_title_may_be_blank_or_start_with_a_number(tmp_path, name, title):
    path = SAMPLES[name].write(tmp_path)
    expected = contents(SAMPLES[name].read(tmp_path))
    path.write_text(title + "\n" + path.read_text().partition("\n")[2])
    assert contents(SAMPLES[name].read(tmp_path)) == expected


def test_a_coor_file_whose_count_spells_gzip(tmp_path):
    count = int.from_bytes(b"\x1f\x8b\x08\x00", "little")
    (tmp_path / "a").write_bytes(struct.pack("<i", count) + bytes(24 * count))
    assert len(read_coordinates(tmp_path / "a").positions) == count
