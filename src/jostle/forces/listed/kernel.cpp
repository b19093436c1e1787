// Every listed term, in one launch: one term to an item.
#include "forces/cell.h"
#include "forces/listed/geometry.h"

// One kind of term's part of the shared tables.
struct TermRange {
  int64 first_atom, first_parameter;
  int count, first_thread, energy_columns[2];
};

#include "generated/bonded_terms.h"

struct TermRanges {
  TermRange ranges[KINDS];
};

struct Sources {
  const Position* positions;
  const Placement* placements;
  const Cell& cell;
  const int* atoms;
  const real *parameters, *maps;
  Chosen chosen;
};

template <class Term>
INLINE void add_terms(const Sources& sources, TermRange range, SumRow* forces, double* totals,
                      double* virial) {
  using Geometry = typename Term::Geometry;
  constexpr int ATOMS = Geometry::ATOMS;
  double energies[Term::ENERGIES] = {};
  // Whole teams take part in the additions. Items past the end repeat a term, and add nothing.
  for (int item : my_items(teams_for(range.count) * LANES, range.first_thread)) {
    const bool counts = item < range.count;
    const int term = sources.chosen(counts ? item : 0, range.first_thread);
    const int* atoms = sources.atoms + range.first_atom + int64(term) * ATOMS;
    const real* parameters =
        sources.parameters + range.first_parameter + int64(term) * Term::PARAMETERS;
    int slots[ATOMS];
    UNROLL for (int k = 0; k < ATOMS; ++k) slots[k] = sources.placements[atoms[k]].slot;
    Vector links[ATOMS - 1], gradient[ATOMS - 1] = {};
    UNROLL for (int k = 0; k < ATOMS - 1; ++k) {
      const Position from = sources.positions[atoms[k]], to = sources.positions[atoms[k + 1]];
      links[k] = Term::PERIODIC ? displacement(from, to, sources.cell) : (to - from).as<real>();
    }
    Geometry geometry(links);
    // A mapped term's own parameters are its map's first cell and size.
    if constexpr (Geometry::VALUES == 2)
      parameters = sources.maps + 16 * (int(parameters[0]) + geometry.locate(int(parameters[1])));

    real slopes[Geometry::VALUES], parts[Term::ENERGIES];
    Term::evaluate(geometry.values, parameters, slopes, parts);
    if (counts) geometry.add_gradient(slopes, gradient);
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      Vector force{};
      if (k < ATOMS - 1) force += gradient[k];
      if (k > 0) force -= gradient[k - 1];
      add_item_row<3>(forces, slots[k], {force.x, force.y, force.z, 0}, counts);
    }
    if (OBSERVE && counts) {
      UNROLL for (int k = 0; k < ATOMS - 1; ++k) add_outer(virial, links[k], -gradient[k]);
      UNROLL for (int k = 0; k < Term::ENERGIES; ++k) energies[k] += parts[k];
    }
  }
  UNROLL for (int k = 0; k < Term::ENERGIES * OBSERVE; ++k)
    add_total(totals + range.energy_columns[k], energies[k]);
}

KERNEL(bonded, const Position* positions, const Placement* placements, const Cell* cell,
       const int* term_atoms, const real* term_parameters, const real* maps, TermRanges kinds,
       SumRow* forces, int slot_capacity, double* totals, int virial_column, Chosen chosen) {
  const Sources sources{positions, placements, *cell, term_atoms, term_parameters, maps, chosen};
  forces = my_sum_copy(forces, slot_capacity);
  totals = my_total_copy(totals, TOTALS_WIDTH);
  double virial[6] = {};
  for_each_kind([&](auto term, int kind) {
    add_terms<decltype(term)>(sources, kinds.ranges[kind], forces, totals, virial);
  });
  UNROLL for (int k = 0; k < 6 * OBSERVE; ++k) add_total(totals + virial_column + k, virial[k]);
}
