"""The manual is complete, its generated pages are current, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import jostle
from docs import write_api, write_keywords
from jostle.decks.gromacs import keywords as mdp
from jostle.decks.namd import keywords as namd
from jostle.model import units

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def text_of(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize(("name", "writer"), [("api", write_api), ("keywords", write_keywords)])
def test_a_generated_page_is_current(name, writer):
    is_current = text_of(f"{name}.md") == writer.page()
    assert is_current, f"docs/{name}.md is out of date: run `make manual`"


def test_the_api_page_has_every_export():
    assert sorted(re.findall(r"(?m)^### (\w+)$", text_of("api.md"))) == sorted(jostle.__all__)


def test_the_keywords_page_has_every_keyword():
    known = {*namd.KNOWN, *namd.ALIASES}
    known |= {*mdp.DEFAULTS, *mdp.RENAMED, *mdp.SWITCHES, *mdp.WITHOUT_EFFECT}
    assert known - set(re.findall(r"`([^` ]+)`", text_of("keywords.md"))) == set()


def test_the_units_page_has_the_constants_in_use():
    for value in (units.BOLTZMANN, units.COULOMB, units.BAR_PER_ENERGY_DENSITY):
        assert repr(value) in text_of("units.md")


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
