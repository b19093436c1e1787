// Spreading and gathering on a CPU. Lanes work out several atoms' weights at once; then each
// atom's points along z move as one short vector.
#pragma once

#include "forces/ewald/window.h"

constexpr int RUN = ORDER == 4 ? 4 : 8;
typedef real Run __attribute__((vector_size(RUN * sizeof(real)), aligned(sizeof(real))));

INLINE Run run_of(const Reals* values, int lane) {
  Run run{};
  UNROLL for (int k = 0; k < ORDER; ++k) run[k] = values[k][lane];
  return run;
}

INLINE real sum_of(Run run) {
  real sum = 0;
  UNROLL for (int k = 0; k < ORDER; ++k) sum += run[k];
  return sum;
}

// The charges and positions of LANES consecutive slots.
struct Charges {
  Vector3<Reals> r;
  Reals values;

  INLINE Charges(const SortedAtom* sorted, int first_slot, int slots, const Cell& cell) {
    const Ints index = first_slot + lane_index();
    const Row<Fixeds, 4> atoms = gather(sorted, index);
    r = offset_from(SortedAtom{}, atoms, cell.resolution);
    values = where(index < slots, same_bits<Reals>(atoms[3]), Reals{});
  }
};

// Where one atom's rows along y start within a plane, and whether its run wraps around in z.
struct Rows {
  int starts[ORDER], z;
  bool wraps;

  INLINE Rows(int first_y, int first_z, Grid grid) : z(first_z), wraps(z + RUN > grid.sizes[2]) {
    UNROLL for (int j = 0; j < ORDER; ++j) starts[j] = grid.wrap(1, first_y + j) * grid.sizes[2];
  }

  INLINE Run read(const real* plane, int j, Grid grid) const {
    if (!wraps) return *reinterpret_cast<const Run*>(plane + starts[j] + z);
    Run run{};
    UNROLL for (int k = 0; k < ORDER; ++k) run[k] = plane[starts[j] + grid.wrap(2, z + k)];
    return run;
  }

  INLINE void add(real* plane, int j, Grid grid, Run run) const {
    if (!wraps) {
      *reinterpret_cast<Run*>(plane + starts[j] + z) += run;
    } else {
      UNROLL for (int k = 0; k < ORDER; ++k) plane[starts[j] + grid.wrap(2, z + k)] += run[k];
    }
  }
};

// Each thread owns some planes along x, and skips the atoms that do not touch them. That needs
// no copies of the grid and no atomics.
KERNEL(spread, const SortedAtom* sorted, const int* cluster_count, const Cell* cell, Grid grid,
       real* density) {
  const Cell box = *cell;
  const Range planes = my_items(grid.sizes[0]);
  const int slots = *cluster_count * CLUSTER, plane_size = grid.sizes[1] * grid.sizes[2];
  for (int slot = 0; slot < slots; slot += LANES) {
    const Charges charges(sorted, slot, slots, box);
    const Stencil<Reals> x(charges.r, 0, grid, box);
    const auto overlaps = [&](Reals first) {
      return (first < real(planes.end_)) & (first + real(ORDER) > real(planes.first));
    };
    const Mask mine = (charges.values != 0) &
                      (overlaps(x.first) | overlaps(x.first - real(grid.sizes[0])));
    if (!any_lane(mine)) continue;
    const Stencil<Reals> y(charges.r, 1, grid, box), z(charges.r, 2, grid, box);
    for (uint32 left = lane_bits(mine); left; left &= left - 1) {
      const int lane = __builtin_ctz(left);
      const Rows rows(int(y.first[lane]), int(z.first[lane]), grid);
      const Run along_z = run_of(z.weights, lane) * charges.values[lane];
      Run face[ORDER];
      UNROLL for (int j = 0; j < ORDER; ++j) face[j] = along_z * y.weights[j][lane];
      UNROLL for (int i = 0; i < ORDER; ++i) {
        const int plane = grid.wrap(0, int(x.first[lane]) + i);
        if (plane < planes.first || plane >= planes.end_) continue;
        const real weight = x.weights[i][lane];
        UNROLL for (int j = 0; j < ORDER; ++j)
          rows.add(density + int64(plane) * plane_size, j, grid, face[j] * weight);
      }
    }
  }
}

KERNEL(gather_forces, const SortedAtom* sorted, const int* cluster_count, const Cell* cell,
       Grid grid, const real* potential, SumRow* forces, int slot_capacity) {
  const Cell box = *cell;
  const int slots = *cluster_count * CLUSTER, plane_size = grid.sizes[1] * grid.sizes[2];
  forces = my_sum_copy(forces, slot_capacity);
  for (int team : my_teams(teams_for(slots))) {
    const Charges charges(sorted, team * LANES, slots, box);
    const Stencil<Reals> x(charges.r, 0, grid, box), y(charges.r, 1, grid, box),
        z(charges.r, 2, grid, box);
    for (uint32 left = lane_bits(Mask(charges.values != 0)); left; left &= left - 1) {
      const int lane = __builtin_ctz(left);
      const Rows rows(int(y.first[lane]), int(z.first[lane]), grid);
      Run sum_x{}, sum_y{}, sum_z{};
      UNROLL for (int i = 0; i < ORDER; ++i) {
        const real* plane = potential + int64(grid.wrap(0, int(x.first[lane]) + i)) * plane_size;
        Run along{}, across{};
        UNROLL for (int j = 0; j < ORDER; ++j) {
          const Run values = rows.read(plane, j, grid);
          along += values * y.weights[j][lane];
          across += values * y.slopes[j][lane];
        }
        sum_x += along * x.slopes[i][lane];
        sum_y += across * x.weights[i][lane];
        sum_z += along * x.weights[i][lane];
      }
      const Run weights = run_of(z.weights, lane);
      const Vector gradient{sum_of(sum_x * weights), sum_of(sum_y * weights),
                            sum_of(sum_z * run_of(z.slopes, lane))};
      add_row<3>(forces[team * LANES + lane],
                 mesh_force(gradient, charges.values[lane], grid, box));
    }
  }
}
