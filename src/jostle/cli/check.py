"""`jostle check`."""

from itertools import groupby
from textwrap import fill
from typing import TYPE_CHECKING

import typer

from jostle.cli import options
from jostle.cli.messages import BAD_INPUT, print_json, stdout

if TYPE_CHECKING:
    from jostle.decks import Keyword, Review


def check(
    deck: options.DeckArgument, files: options.DeckFiles, as_json: options.JsonOption = False
) -> None:
    """Say what a deck has that is honoured, ignored or unsupported, without running it."""
    from jostle.decks import check_deck

    review = check_deck(deck, **files.arguments())
    if as_json:
        _print_as_json(review)
    else:
        _print_sections(review)
    if not review.would_run:
        raise typer.Exit(BAD_INPUT)


def _print_as_json(review: "Review") -> None:
    print_json(
        {
            "would_run": review.would_run,
            "keywords": [_as_record(keyword) for keyword in review.keywords],
            "errors": [_as_record(error) for error in review.errors],
            "notes": review.notes,
        }
    )


def _as_record(finding: object) -> dict[str, object]:
    record = vars(finding)
    return record | {"file": record["file"] and str(record["file"])}


def _print_sections(review: "Review") -> None:
    honoured, ignored, unsupported = (
        [keyword for keyword in review.keywords if keyword.status == status]
        for status in ("honoured", "ignored", "unsupported")
    )
    unsupported.sort(key=lambda each: (str(each.file), each.line or 0))
    by_reason = groupby(sorted(ignored, key=lambda each: each.reason), lambda each: each.reason)
    sections = {
        "Honoured": [_names(honoured)] if honoured else [],
        "Ignored": [f"{_names(list(group))}\n  {reason}".rstrip() for reason, group in by_reason],
        "Notes": review.notes,
        "Unsupported": [f"{_place(each)}{each.name}\n  {each.reason}" for each in unsupported],
        "Errors": [str(error).replace("\n", "\n  ") for error in review.errors],
    }
    for heading, entries in sections.items():
        if entries:
            stdout.print(heading, style="bold")
            stdout.print("  " + "\n".join(entries).replace("\n", "\n  ") + "\n", soft_wrap=True)
    if review.would_run:
        stdout.print("Nothing was found that would stop a run.", style="bold")
    else:
        stdout.print("This deck would not run.", style="bold red")


def _names(keywords: list["Keyword"]) -> str:
    names = ", ".join(dict.fromkeys(keyword.name for keyword in keywords))
    return fill(names, max(stdout.width - 2, 40), break_on_hyphens=False)


def _place(keyword: "Keyword") -> str:
    return "".join(f"{part}:" for part in (keyword.file, keyword.line) if part is not None) + " "
