// Periodic geometry, and the fixed-point coordinates that pair and mesh kernels read.
//
// Sorted coordinates are integers that wrap around, so a difference between two of them is exact
// and has the same resolution anywhere in a box of any size.
#pragma once

#include "backends/kernel.h"
#include "generated/state.h"

constexpr int CLUSTER = 8;

// x, y, z, and the bits of the charge.
using SortedAtom = Row<fixed, 4>;

// An offset that puts an atom beyond every cutoff: the cell spans less than a quarter of the range.
constexpr fixed FAR_AWAY = fixed(1) << (8 * sizeof(fixed) - 1);

// An atom's slot in the sorted order, and how many box vectors it lies from the brick.
struct alignas(16) Placement {
  int slot, images[3];
};

// Which item a thread takes, where ranks divide them: see Share in domain.py. Else it is null.
struct Chosen {
  const int* items;
  INLINE int operator()(int item, int first_thread = 0) const {
    return items ? items[first_thread + item] : item;
  }
};

INLINE fixed to_fixed(double length, const Cell& cell) {
  if constexpr (sizeof(fixed) == 4) {
    // Adding 1.5·2⁵² leaves the rounded integer in the low bits of a double.
    return fixed(same_bits<uint64>(length * cell.counts_per_nm + 0x1.8p52));
  } else {
    const double turns = length * cell.counts_per_nm * 0x1p-64;
    return fixed(signed_fixed((turns - rint(turns)) * 0x1p63)) << 1;
  }
}

// The images are subtracted before rounding, or the error would grow with their number.
INLINE SortedAtom sorted_atom(Position position, real charge, const int* images, const Cell& cell) {
  double r[3] = {position.x, position.y, position.z};
  UNROLL for (int vector = 0; vector < 3; ++vector) {
    UNROLL for (int axis = 0; axis <= vector; ++axis)
      r[axis] -= images[vector] * cell.vectors[vector][axis];
  }
  return {to_fixed(r[0] - cell.origin[0], cell), to_fixed(r[1] - cell.origin[1], cell),
          to_fixed(r[2] - cell.origin[2], cell), same_bits<fixed>(charge)};
}

// Returns atom − origin in nm, for one atom or for lanes of them.
template <class Atom>
INLINE auto offset_from(const SortedAtom& origin, const Atom& atom, real resolution) {
  const auto along = [&](int k) { return to_signed_real(atom[k] - origin[k]) * resolution; };
  return Vector3<decltype(along(0))>{along(0), along(1), along(2)};
}

INLINE Position box_vector(const Cell& cell, int vector) {
  return {cell.vectors[vector][0], cell.vectors[vector][1], cell.vectors[vector][2]};
}

// Moves a position to its image in the brick, and returns how many box vectors away it was.
INLINE Placement wrap_into_brick(Position& position, const Cell& cell) {
  Placement placement{};
  if (cell.periodic) {
    const int c = placement.images[2] = int(floor(position.z / cell.vectors[2][2]));
    position -= box_vector(cell, 2) * c;
    const int b = placement.images[1] = int(floor(position.y / cell.vectors[1][1]));
    position -= box_vector(cell, 1) * b;
    const int a = placement.images[0] = int(floor(position.x / cell.vectors[0][0]));
    position -= box_vector(cell, 0) * a;
  }
  return placement;
}

INLINE double volume(const Cell& cell) {
  return cell.vectors[0][0] * cell.vectors[1][1] * cell.vectors[2][2];
}

// Whether `d` lies in the brick centred on the origin, which holds one image of every point.
INLINE bool is_nearest_image(Vector d, const Cell& cell) {
  return larger(d.x, -d.x) <= cell.half_edges[0] && larger(d.y, -d.y) <= cell.half_edges[1] &&
         larger(d.z, -d.z) <= cell.half_edges[2];
}

// The nearest image of to − from, rounded only after the subtraction.
INLINE Vector displacement(Position from, Position to, const Cell& cell) {
  Position d = to - from;
  if (cell.periodic && !is_nearest_image(d.as<real>(), cell)) {
    d -= box_vector(cell, 2) * rint(d.z * cell.inverse[2][2]);
    d -= box_vector(cell, 1) * rint(d.y * cell.inverse[1][1]);
    d -= box_vector(cell, 0) * rint(d.x * cell.inverse[0][0]);
  }
  return d.as<real>();
}
