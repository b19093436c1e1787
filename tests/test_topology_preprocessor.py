"""Includes, macros and conditionals in GROMACS topologies."""

import pytest

from gromacs_files import write
from jostle.formats.gromacs.preprocessor import preprocess
from jostle.model.errors import InputError


@pytest.fixture
def expand(tmp_path):
    def texts(content, defines=None, folders=()):
        lines = preprocess(write(tmp_path, "a.top", content), defines or {}, folders)
        return [" ".join(line.text.split()) for line in lines]

    return texts


def test_macros_replace_whole_words(expand):
    content = (
        "#define k 1 2 ; note\n#define both k k\n#define on\nk kk k_1 both on given\n#undef k\nk"
    )
    assert expand(content, {"given": "7"}) == ["1 2 kk k_1 1 2 1 2 on 7", "k"]


def test_nested_conditionals(expand):
    content = """
        #ifdef A
        # ifndef B
        only-a
        # else
        both
        # endif
        #else
        #ifdef B
        #error B needs A
        #include "absent.itp"
        #endif
        neither
        #endif ; done
    """
    assert expand(content) == ["neither"]
    assert expand(content, {"A": ""}) == ["only-a"]
    assert expand(content, {"A": "", "B": ""}) == ["both"]
    with pytest.raises(InputError, match="B needs A"):
        expand(content, {"B": ""})


def test_continued_lines_keep_their_first_number(tmp_path):
    path = write(tmp_path, "a.top", b"\xef\xbb\xbf; caf\xe9\r\n1\\\r\n2 \\ \r\n3\r\nlast\\")
    lines = [(line.line, line.text.split()) for line in preprocess(path, {}, [])]
    assert lines == [(2, ["1", "2", "3"]), (5, ["last"])]


def test_include_search_order(expand, tmp_path, monkeypatch):
    monkeypatch.setenv("GMXLIB", str(tmp_path / "library"))
    for folder in ("library", "given", "."):
        write(tmp_path / folder, "x.ff/main.itp", '#include "part.itp"')
        write(tmp_path / folder, "x.ff/part.itp", folder)
        assert expand('#include "x.ff/main.itp"', folders=[tmp_path / "given"]) == [folder]


def test_a_guarded_file_may_include_itself(expand):
    assert expand('#ifndef ONCE\n#define ONCE\n#include "a.top"\nbody\n#endif') == ["body"]


def test_an_unused_define_is_refused(expand):
    with pytest.raises(InputError, match=r"defined macros: POSERS\."):
        expand("#ifdef POSRES\n#endif", {"POSRES": "", "POSERS": ""})


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ('\n#include "absent.itp"', 2, "GMXLIB"),
        (f'#include "{"x" * 5000}"', 1, "GMXLIB"),
        ("#include absent.itp", 1, "double quotes"),
        ('#include "a.top"', 1, "includes itself"),
        ("#ifdef A\n\n", 1, "no #endif"),
        ("#endif", 1, "no #ifdef"),
        ("#ifdef A\n#else\n#else\n#endif", 3, "two #else"),
        ("#ifdef A\n#ELSE\nlost\n#endif", 2, "Letter case counts"),
        ("#ifdef\n#endif", 1, "name of a macro"),
        ("#if 0\n#endif", 1, "no #if"),
        ("# a remark", 1, "semicolon"),
        ("#define a b\n#define b a\na", 3, "without end"),
        ("#define a" + " a" * 1000 + "\na", 2, "without end"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_name_their_line(expand, content, line, message):
    with pytest.raises(InputError, match=message) as caught:
        expand(content)
    assert (caught.value.file.name, caught.value.line) == ("a.top", line)
