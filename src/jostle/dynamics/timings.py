"""Measures where a step's time goes, and how full the pair list is."""

from collections.abc import Sequence

from jostle.backends.base import Backend
from jostle.backends.launch import Work, in_sequence
from jostle.forces.clusters import AtomSums
from jostle.forces.force_field import ForceField
from jostle.forces.pairs.pair_function import PairFunction, PairResult
from jostle.forces.pairs.pair_pass import PairData, PairPass

# Any other kernel counts as coupling.
_PHASES = {
    "sort": "bin_atoms count_columns place_columns fill_bins assign_slots sort_columns",
    "search": "describe_atoms search find_screened",
    "prune": "prune",
    "pairs": "pairs derive_inputs screen_pairs",
    "spread": "reweigh spread spread_listed",
    "FFTs and solve": "fft transform_columns transform_real_rows restore_real_rows solve "
    "observe_mesh tabulate_influence",
    "gather": "gather_forces gather_listed",
    "Ewald sum": "sum_structure_factors observe_modes sum_mode_forces",
    "bonded": "bonded",
    "surface": "fill_buckets find_overlaps add_areas",
    "external": "sum_centre external callback add_given_forces",
    "sites": "place_sites spread_site_forces",
    "halo": "halo pack_positions unpack_positions pack_forces unpack_forces",
    "mesh exchange": "mesh pack_rows unpack_rows sum_rows",
    "update": "merge_sums apply_impulses update update_networks commit_networks",
}


def time_phases(backend: Backend, work: Sequence[Work]) -> dict[str, float]:
    """Run some work, and return each phase's µs."""
    phase_of = {kernel: phase for phase, names in _PHASES.items() for kernel in names.split()}
    calls, totals = list(in_sequence(work)), dict.fromkeys([*_PHASES, "coupling"], 0.0)
    for call, seconds in zip(calls, backend.time_each(calls), strict=True):
        totals[phase_of.get(call.name, "coupling")] += 1e6 * seconds
    return {phase: time for phase, time in totals.items() if time}


def slot_fill(field: ForceField) -> float:
    """Return the share of the current list's pair slots that lie within the cutoff."""
    counts = AtomSums(field.state, field.clusters)
    function = PairFunction(function=lambda pair: PairResult(sums=[(1, 0)]), cutoff=field.cutoff)
    counting = PairPass(PairData(field.pairs, function), [counts])
    backend = field.state.backend
    backend.run(counting.work() + counts.merge())
    sums = backend.download(counts.rows[0])[:, 0]
    within = float(sums.sum(dtype=float)) * backend.arithmetic.sum_unit
    return within / max(field.pairs.count_slots(), 1)
