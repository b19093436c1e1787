"""Nothing below `decks` knows a NAMD or mdp keyword. `make lint` checks the imports."""

import re
import tomllib
from pathlib import Path

from jostle.decks.gromacs import keywords as mdp
from jostle.decks.namd import keywords as namd

ROOT = Path(__file__).parent.parent


def sources_below_decks():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    below = " ".join(layers[layers.index("decks") + 1 :]).replace("|", " ").split()
    source = ROOT / "src" / "jostle"
    paths = (path for path in source.rglob("*") if path.suffix in (".py", ".h", ".cpp"))
    return [path for path in paths if path.relative_to(source).parts[0].split(".")[0] in below]


def test_keywords_stay_in_decks():
    """Many keywords are ordinary words too, so only those with a telltale form are looked for."""
    keywords = {name for name in namd.KNOWN if re.search("[a-z][A-Z]|[A-Z]{3}[a-z]{2}", name)}
    keywords |= {name for name in mdp.DEFAULTS if re.match("nst|.*-|r(coul|vdw|list)", name)}
    assert {"langevinTemp", "DCDfreq", "nstlist", "tau-t"} <= keywords
    keywords -= {"free-energy"}
    sources = sources_below_decks()
    assert len(sources) > 100
    found = {path.name: keywords & set(re.findall(r"[\w-]+", path.read_text())) for path in sources}
    assert {name: words for name, words in found.items() if words} == {}
