// Spreading and gathering for a short list of atoms. An item is one plane of an atom's points.
#include "forces/ewald/window.h"

struct Plane {
  Stencil<real> x, y, z;
  real weight = 0, slope = 0;
  int first_row;

  INLINE Plane(Vector r, int level, Grid grid, const Cell& cell)
      : x(r, 0, grid, cell), y(r, 1, grid, cell), z(r, 2, grid, cell),
        first_row(grid.wrap(0, int(x.first) + level) * grid.sizes[1]) {
    UNROLL for (int i = 0; i < ORDER; ++i) {
      weight = i == level ? x.weights[i] : weight;
      slope = i == level ? x.slopes[i] : slope;
    }
  }

  INLINE int point(int j, int k, Grid grid) const {
    const int row = first_row + grid.wrap(1, int(y.first) + j);
    return row * grid.sizes[2] + grid.wrap(2, int(z.first) + k);
  }
};

// Each share is a whole number of `charge_unit`s, which makes the sums exact in any order.
KERNEL(spread_listed, const int* listed_atoms, const real* listed_charges, int listed_count,
       const Placement* placements, const SortedAtom* sorted, const Cell* cell, Grid grid,
       real* density, real charge_unit) {
  for (int item : my_items(listed_count * ORDER)) {
    const SortedAtom atom = sorted[placements[listed_atoms[item / ORDER]].slot];
    const Plane plane(offset_from(SortedAtom{}, atom, cell->resolution), item % ORDER, grid, *cell);
    const real units = listed_charges[item / ORDER] * plane.weight / charge_unit;
    if (units == 0) continue;
    UNROLL for (int j = 0; j < ORDER; ++j) {
      UNROLL for (int k = 0; k < ORDER; ++k) {
        const real share = rint(units * plane.y.weights[j] * plane.z.weights[k]) * charge_unit;
        atomic_add(density + plane.point(j, k, grid), share);
      }
    }
  }
}

// Whole teams take part in the additions. Items past the end add nothing.
KERNEL(gather_listed, const int* listed_atoms, const real* listed_charges, int listed_count,
       const Placement* placements, const SortedAtom* sorted, const Cell* cell, Grid grid,
       const real* potential, SumRow* forces, int slot_capacity) {
  forces = my_sum_copy(forces, slot_capacity);
  for (int item : my_items(teams_for(listed_count * ORDER) * LANES)) {
    const bool counts = item < listed_count * ORDER;
    const int listed = counts ? item / ORDER : 0, slot = placements[listed_atoms[listed]].slot;
    const Vector r = offset_from(SortedAtom{}, sorted[slot], cell->resolution);
    const Plane plane(r, item % ORDER, grid, *cell);
    Vector gradient{};
    UNROLL for (int j = 0; j < ORDER; ++j) {
      real along = 0, across = 0;
      UNROLL for (int k = 0; k < ORDER; ++k) {
        const real value = potential[plane.point(j, k, grid)];
        along += value * plane.z.weights[k];
        across += value * plane.z.slopes[k];
      }
      gradient += {along * plane.y.weights[j] * plane.slope,
                   along * plane.y.slopes[j] * plane.weight,
                   across * plane.y.weights[j] * plane.weight};
    }
    const real charge = counts ? listed_charges[listed] : 0;
    add_item_row<3>(forces, slot, mesh_force(gradient, charge, grid, *cell), counts);
  }
}
