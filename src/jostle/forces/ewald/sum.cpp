// The plain Ewald sum. Each mode also stands for its opposite.
#include "forces/ewald/modes.h"

using StructureFactor = Row<real, 2>;  // Σ q·cos and Σ q·sin

// The charges of LANES consecutive slots, and their places as fractions of the box.
struct Charges {
  Reals values, fractions[3];

  INLINE Charges(const SortedAtom* sorted, int first_slot, int slots, const Cell& cell) {
    const Ints index = first_slot + lane_index();
    const Row<Fixeds, 4> atoms = gather(sorted, index);
    const Vector3<Reals> r = offset_from(SortedAtom{}, atoms, cell.resolution);
    values = where(index < slots, same_bits<Reals>(atoms[3]), Reals{});
    const auto& inverse = cell.inverse;
    UNROLL for (int axis = 0; axis < 3; ++axis)
      fractions[axis] = r.x * inverse[0][axis] + r.y * inverse[1][axis] + r.z * inverse[2][axis];
  }

  INLINE Reals phase(const real* mode) const {
    const Reals turns = fractions[0] * mode[0] + fractions[1] * mode[1] + fractions[2] * mode[2];
    return (turns - rint(turns)) * real(2 * PI);
  }
};

TEAM_KERNEL(sum_structure_factors, const SortedAtom* sorted, const int* cluster_count,
            const Cell* cell, const real* modes, int mode_count, StructureFactor* factors) {
  const int slots = *cluster_count * CLUSTER;
  for (int mode : my_teams(mode_count)) {
    Reals cosines{}, sines{};
    for (int slot = 0; slot < slots; slot += LANES) {
      const Charges charges(sorted, slot, slots, *cell);
      const Reals phase = charges.phase(modes + 3 * mode);
      cosines += charges.values * cos(phase);
      sines += charges.values * sin(phase);
    }
    const StructureFactor factor{sum_lanes(cosines), sum_lanes(sines)};
    if (leads_team()) factors[mode] = factor;
  }
}

KERNEL(observe_modes, const Cell* cell, const real* modes, int mode_count,
       const StructureFactor* factors, double* totals, int energy_column, int virial_column) {
  double energy = 0, virial[6] = {};
  for (int mode : my_items(mode_count)) {
    const real power = factors[mode][0] * factors[mode][0] + factors[mode][1] * factors[mode][1];
    add_mode(wave_vector(modes + 3 * mode, *cell), power / real(volume(*cell)), energy, virial);
  }
  add_mode_totals(energy, virial, totals, energy_column, virial_column);
}

TEAM_KERNEL(sum_mode_forces, const SortedAtom* sorted, const int* cluster_count, const Cell* cell,
            const real* modes, int mode_count, int modes_per_team, const StructureFactor* factors,
            real weight, SumRow* forces, int slot_capacity) {
  const int slots = *cluster_count * CLUSTER, turns = teams_for(slots);
  const real scale = weight * real(4 * PI / volume(*cell));
  forces = my_sum_copy(forces, slot_capacity);
  for (int team : my_teams(turns * ((mode_count + modes_per_team - 1) / modes_per_team))) {
    const int slot = team % turns * LANES, first = team / turns * modes_per_team;
    const Charges charges(sorted, slot, slots, *cell);
    Row<Reals, 4> force{};
    for (int mode = first; mode < smaller(first + modes_per_team, mode_count); ++mode) {
      const Vector wave = wave_vector(modes + 3 * mode, *cell);
      const Reals phase = charges.phase(modes + 3 * mode);
      const Reals push = (sin(phase) * factors[mode][0] - cos(phase) * factors[mode][1]) *
                         charges.values * (scale * green(dot(wave, wave)).value);
      force[0] += push * wave.x;
      force[1] += push * wave.y;
      force[2] += push * wave.z;
    }
    scatter_add<3>(forces, slot + lane_index(), force, charges.values != 0);
  }
}
