// Where an atom falls on the mesh, and its weights there.
#pragma once

#include "forces/ewald/grid.h"
#include "generated/window.h"

// The weights of ORDER consecutive points along one axis, and their slopes.
template <class T>
struct Stencil {
  T first;  // the first point's index, a whole number
  T weights[ORDER], slopes[ORDER];

  INLINE Stencil(Vector3<T> r, int axis, Grid grid, const Cell& cell) {
    const auto& inverse = cell.inverse;
    T turns = r.x * inverse[0][axis] + r.y * inverse[1][axis] + r.z * inverse[2][axis];
    const T scaled = (turns - floor(turns)) * real(grid.sizes[axis]);
    first = smaller(floor(scaled), broadcast<T>(grid.sizes[axis] - 1));
    evaluate_window(first + real(0.5) - scaled, weights, slopes);
  }
};

// Turns the potential's gradient per grid step into the force on a charge.
INLINE Row<real, 4> mesh_force(Vector gradient, real charge, Grid grid, const Cell& cell) {
  const Vector g = Vector{gradient.x * grid.sizes[0], gradient.y * grid.sizes[1],
                          gradient.z * grid.sizes[2]} * -charge;
  const auto& inverse = cell.inverse;
  return {g.x * inverse[0][0], g.x * inverse[1][0] + g.y * inverse[1][1],
          g.x * inverse[2][0] + g.y * inverse[2][1] + g.z * inverse[2][2], 0};
}
