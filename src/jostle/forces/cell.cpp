// Derives what kernels need from the box vectors, after the host or the barostat changes them.
#include "forces/cell.h"

INLINE void invert(Cell& cell) {
  const auto& v = cell.vectors;
  for (int axis = 0; axis < 3; ++axis) cell.inverse[axis][axis] = 1 / v[axis][axis];
  cell.inverse[1][0] = -v[1][0] / (v[0][0] * v[1][1]);
  cell.inverse[2][1] = -v[2][1] / (v[1][1] * v[2][2]);
  cell.inverse[2][0] = (v[1][0] * v[2][1] - v[1][1] * v[2][0]) / volume(cell);
}

// Bounds old length / new length − 1 of any vector that has followed the box from `old_vectors`.
INLINE real bound_contraction(const Cell& cell, const Position* old_vectors) {
  real stretch = 0, shear = 0;
  UNROLL for (int row = 0; row < 3; ++row) {
    Vector strain{};
    UNROLL for (int k = 0; k <= row; ++k)
      strain += (old_vectors[k] - box_vector(cell, k)).as<real>() * cell.inverse[row][k];
    const real parts[3] = {strain.x, strain.y, strain.z};
    stretch = larger(stretch, parts[row]);
    UNROLL for (int k = 0; k < row; ++k) shear += larger(parts[k], -parts[k]);
  }
  return stretch + shear / 2;
}

KERNEL(refresh_cell, Cell* cell, const int* shift_images, int shift_count, SortedAtom* shifts,
       double margin, const Position* searched_vectors, Clock* clock, Alarms* alarms) {
  if (leads_launch()) {
    invert(*cell);
    cell->resolution = 1 / cell->counts_per_nm;
    clock->peak_contraction =
        larger(clock->peak_contraction, double(bound_contraction(*cell, searched_vectors)));
    double shear = 0;
    for (int k = 0; k < 3; ++k) {
      const int row = (k + 3) / 2, column = k / 2;
      const double skew = cell->vectors[row][column] / cell->vectors[column][column];
      shear = larger(shear, fabs(skew - cell->planned_skews[k]) * cell->skew_costs[k]);
    }
    margin -= shear;
    for (int axis = 0; axis < 3; ++axis) {
      const double edge = cell->vectors[axis][axis], planned = cell->planned_edges[axis];
      if (!(edge < planned * margin && planned < edge * margin)) alarms->outgrown = 1;
      cell->edges[axis] = edge;
      cell->half_edges[axis] = cell->periodic ? edge / 2 : 1e30;
      for (int k = 0; k < 3; ++k)
        cell->fixed_vectors[axis][k] = to_fixed(cell->vectors[axis][k], *cell);
    }
  }
  // From the vectors alone, since the rest of the cell is being written.
  for (int shift : my_items(shift_count)) {
    SortedAtom row{};
    for (int k = 0; k < 9; ++k)
      row[k % 3] += fixed(signed_fixed(shift_images[3 * shift + k / 3])) *
                    to_fixed(cell->vectors[k / 3][k % 3], *cell);
    shifts[shift] = row;
  }
}
