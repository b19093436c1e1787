"""Analyses the files of alchemical windows, and shows the free energy."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from jostle.analysis.consistency import find_conflicts, find_gaps
from jostle.analysis.files import read_calculation
from jostle.analysis.library import require_pymbar
from jostle.analysis.plot import draw_report
from jostle.analysis.report import Change, Leg, Report, StateRow, analyse
from jostle.cli.messages import (
    held_records,
    logger,
    print_json,
    print_rows,
    print_table,
    stderr,
    stdout,
)
from jostle.model.errors import InputError
from jostle.model.units import KCAL
from jostle.output.plot import require_picture_path, save_figure

_MIXED_REMEDY = (
    "Give the files of one calculation, each once. To pool these all the same, add --allow-mixed."
)
_PARTIAL_REMEDY = (
    "Run the missing windows, and finish the others with --resume. For the free energy over only "
    "the states and samples that are there, add --allow-partial."
)


class Analysis:
    """How to analyse and report. What would stop the analysis is refused before any run."""

    def __init__(
        self, prefix: str, plot: Path | None, discard: float | None, as_json: bool
    ) -> None:
        self._plot = plot or Path(f"{prefix}.overlap.png")
        self._discard, self._as_json = discard, as_json
        require_pymbar()
        require_picture_path(self._plot)

    def show(
        self,
        paths: Sequence[Path],
        temperature: float | None,
        more: Mapping[str, object],
        *,
        allow_partial: bool,
        allow_mixed: bool,
    ) -> None:
        """Print the result, and save the plot. The JSON also gets the fields of `more`.

        With `allow_partial` and `allow_mixed`, gaps and conflicts are warnings and not errors.
        """
        with stderr.status("Estimating the free energy"), held_records() as records:
            calculation = read_calculation(paths, temperature)
            _report_defects(find_conflicts(calculation), allow_mixed, _MIXED_REMEDY)
            _report_defects(find_gaps(calculation), allow_partial, _PARTIAL_REMEDY)
            report = analyse(calculation, self._discard)
            for warning in report.warnings:
                logger.warning("%s", warning)
            save_figure(draw_report(report), self._plot)
        if self._as_json:
            warnings = [each.getMessage() for each in records if each.levelno >= logging.WARNING]
            _print_as_json(report, self._plot, warnings, more)
        else:
            _print_tables(report, self._plot)


def _report_defects(defects: Sequence[InputError], is_allowed: bool, remedy: str) -> None:
    """Raise the first of `defects`; or if they are allowed, warn of each."""
    for defect in defects:
        if not is_allowed:
            raise InputError(defect.cause, remedy, file=defect.file, line=defect.line)
        logger.warning("%s", defect)


def _fields(change: Change | None) -> dict[str, float | None]:
    return dict(zip(("delta_g", "error"), change or (None, None), strict=True))


def _record(row: Leg | StateRow) -> dict[str, object]:
    return {name: value for name, value in vars(row).items() if name != "change"} | _fields(
        row.change
    )


def _print_as_json(
    report: Report, plot: Path, warnings: list[str], more: Mapping[str, object]
) -> None:
    print_json(
        _fields(report.total)
        | {
            "method": report.method,
            "temperature": report.temperature,
            "estimates": {name: _fields(change) for name, change in report.estimates.items()},
            "legs": [_record(leg) for leg in report.legs],
            "components": list(report.components),
            "states": [_record(state) for state in report.states],
            "overlap": report.overlap.tolist(),
            "warnings": warnings,
            "plot": str(plot),
            **more,
        }
    )


def _text(change: Change | None, unit: float = 1.0) -> str:
    return "" if change is None else f"{change.value / unit:.2f} ± {change.error / unit:.2f}"


def _print_tables(report: Report, plot: Path) -> None:
    _print_states(report)
    stdout.print()
    if len(report.legs) > 1:
        print_table(
            ["leg", "states", "ΔG, kJ/mol"],
            [
                (", ".join(leg.components), f"{leg.first} to {leg.last}", _text(leg.change))
                for leg in report.legs
            ],
        )
        stdout.print()
    if len(report.estimates) > 1:
        rows = [(name, _text(change)) for name, change in report.estimates.items()]
        print_table(["estimator", "ΔG, kJ/mol"], rows)
        stdout.print()
    first, *_, last = (state.number for state in report.states)
    print_rows(
        [
            ("ΔG", f"{_text(report.total)} kJ/mol ({_text(report.total, KCAL)} kcal/mol)"),
            ("by", f"{report.method}, from state {first} to {last}, at {report.temperature:g} K"),
            ("plot", str(plot)),
        ]
    )


def _print_states(report: Report) -> None:
    """Where there is a single λ, the other components only follow it."""
    names = ["λ"] if "λ" in report.components else report.components

    def cells(state: StateRow) -> list[str]:
        return [
            str(state.number),
            *(f"{value:g}" for value in state.lambdas[: len(names)]),
            *(f"{count:,.0f}" for count in (state.samples, state.dropped, state.independent)),
            _text(state.change),
            "" if state.overlap is None else f"{state.overlap:.3f}",
        ]

    headings = ["state", *names, "samples", "dropped", "independent", "ΔG to next", "overlap"]
    print_table(headings, map(cells, report.states))
