// The energies between energy groups, but for those of the pair pass.
//
// `totals` has a row for each term, with a bin for each unordered pair of groups. Atoms in no group
// form one more group, the last, whose bins are not recorded.
#include "forces/cell.h"
#include "forces/listed/geometry.h"
#include "generated/bonded_terms.h"

// `compute_bin_index` in group_energies.py has the same formula.
INLINE int compute_bin_index(int first_group, int second_group) {
  const int high = larger(first_group, second_group);
  return high * (high + 1) / 2 + smaller(first_group, second_group);
}

// The offsets of one kind of listed pair in the shared tables, and of its rows in `totals`.
struct PairRange {
  int64 first_atom, first_parameter;
  int count, row_offsets[2];
};

KERNEL(sum_listed_pairs, const Position* positions, const Cell* cell, const int* atom_groups,
       const int* term_atoms, const real* term_parameters, const PairRange* ranges,
       double* totals, int totals_width) {
  totals = my_total_copy(totals, totals_width);
  for_each_kind([&](auto term, int kind) {
    using Term = decltype(term);
    const PairRange range = ranges[kind];
    for (int item : my_items(range.count)) {
      const int* atoms = term_atoms + range.first_atom + 2 * int64(item);
      const Vector link = displacement(positions[atoms[0]], positions[atoms[1]], *cell);
      const real r2 = dot(link, link);
      real slope, energies[Term::ENERGIES];
      Term::evaluate(&r2, term_parameters + range.first_parameter + int64(item) * Term::PARAMETERS,
                     &slope, energies);
      const int bin = compute_bin_index(atom_groups[atoms[0]], atom_groups[atoms[1]]);
      UNROLL for (int k = 0; k < Term::ENERGIES; ++k)
        add_item_total(totals + range.row_offsets[k] + bin, energies[k]);
    }
  });
}

// Copies the sorted atoms, with a charge of zero on each that is not in `group`.
KERNEL(select_group_charges, const int* cluster_count, const int* slot_atoms,
       const SortedAtom* sorted, const int* atom_groups, int group, SortedAtom* selected) {
  for (int slot : my_items(*cluster_count * CLUSTER)) {
    SortedAtom row = sorted[slot];
    if (slot_atoms[slot] < 0 || atom_groups[slot_atoms[slot]] != group) row[3] = 0;
    selected[slot] = row;
  }
}

using Amplitude = Row<real, 2>;  // a complex number

KERNEL(store_spectrum, const Amplitude* spectrum, int mode_count, Amplitude* stored) {
  for (int mode : my_items(mode_count)) stored[mode] = spectrum[mode];
}

// Tabulates the weight of each mode's power in the energy. Most modes also stand for their mirror
// images, which the half spectrum leaves out.
KERNEL(tabulate_mode_weights, const real* influence, int mode_count, int size_z,
       Amplitude* mode_weights) {
  for (int mode : my_items(mode_count)) {
    const int index_z = mode % (size_z / 2 + 1);
    const real weight = influence[mode] * real(index_z == 0 || 2 * index_z == size_z ? 0.5 : 1);
    mode_weights[mode] = {weight, weight};
  }
}

// A team takes one tile of the modes for one pair of groups. Consecutive teams share a tile, which
// therefore stays in the cache. Spectra are padded with zeros to whole tiles.
using Chunk = Row<real, CHUNK_SIZE>;

TEAM_KERNEL(sum_mesh_pairs, const Chunk* spectra, const Chunk* mode_weights, int tile_count,
            const int* group_pairs, int pair_count, double* totals, int totals_width,
            int row_offset) {
  constexpr int CHUNKS = TILE_SIZE / CHUNK_SIZE;
  totals = my_total_copy(totals, totals_width) + row_offset;
  for (int team : my_teams(tile_count * pair_count)) {
    const int tile = team / pair_count;
    const int* groups = group_pairs + 2 * (team % pair_count);
    const Chunk* first = spectra + (int64(groups[0]) * tile_count + tile) * CHUNKS;
    const Chunk* second = spectra + (int64(groups[1]) * tile_count + tile) * CHUNKS;
    const Chunk* weights = mode_weights + int64(tile) * CHUNKS;
    Chunk sums{};
    for (int chunk : my_lane_items(CHUNKS)) {
      const Chunk a = first[chunk], b = second[chunk], weight = weights[chunk];
      UNROLL for (int k = 0; k < CHUNK_SIZE; ++k) sums[k] += weight[k] * a[k] * b[k];
    }
    double energy = 0;
    UNROLL for (int k = 0; k < CHUNK_SIZE; ++k) energy += sums[k];
    add_total(totals + compute_bin_index(groups[0], groups[1]),
              groups[0] == groups[1] ? energy : 2 * energy);
  }
}

// Adds up the copies of the `columns` of `totals` into the next sample, and clears them.
KERNEL(record_group_sample, double* totals, int totals_width, int total_copies, const int* columns,
       int column_count, const Clock* clock, double* samples) {
  for (int item : my_items(column_count)) {
    double* copies = totals + columns[item];
    double sum = 0;
    for (int copy = 0; copy < total_copies; ++copy) sum += copies[copy * totals_width];
    for (int copy = 0; copy < total_copies; ++copy) copies[copy * totals_width] = 0;
    samples[clock->sample_count * column_count + item] = sum;
  }
}
