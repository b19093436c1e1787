// Internal coordinates of a chain of atoms, from the vectors between consecutive atoms.
//
// Each has `values`, and add_gradient, which adds Σ slopes[k]·∂values[k]/∂links to `gradient`.
// These gradients are written by hand because derived ones fail where the atoms are collinear.
#pragma once

#include "backends/kernel.h"

// The value is the squared distance, so that a term can avoid the root. Coincident atoms have no
// direction to move in, and get no force.
struct Distance {
  static constexpr int ATOMS = 2, VALUES = 1;
  Vector link;
  real values[1];

  INLINE Distance(const Vector* links) : link(links[0]), values{dot(link, link)} {}

  INLINE void add_gradient(const real* slopes, Vector* gradient) const {
    if (values[0] > 0) gradient[0] += link * (2 * slopes[0]);
  }
};

// An angle that is straight, or has an arm of zero length, has no plane to bend in: it gets no force.
struct Angle {
  static constexpr int ATOMS = 3, VALUES = 1;
  Vector first, second, normal;
  real area, values[1];

  INLINE Angle(const Vector* links)
      : first(links[0]), second(links[1]), normal(cross(first, second)) {
    area = square_root(dot(normal, normal));
    values[0] = arc_tangent(area, -dot(first, second));
  }

  INLINE void add_gradient(const real* slopes, Vector* gradient) const {
    if (area <= real(1e-15)) return;
    const real scale = slopes[0] / area;
    gradient[0] += cross(normal, first) * (scale / dot(first, first));
    gradient[1] += cross(second, normal) * (scale / dot(second, second));
  }
};

// Zero for cis, with the IUPAC sign. The gradient is Blondel and Karplus's (1996).
struct Torsion {
  static constexpr int ATOMS = 4, VALUES = 1;
  Vector first, axis, last, first_normal, last_normal;
  real length, values[1];

  INLINE Torsion(const Vector* links)
      : first(links[0]), axis(links[1]), last(links[2]), first_normal(cross(first, axis)),
        last_normal(cross(axis, last)) {
    length = square_root(dot(axis, axis));
    values[0] = arc_tangent(length * dot(first, last_normal), dot(first_normal, last_normal));
  }

  INLINE void add_gradient(const real* slopes, Vector* gradient) const {
    const real first_area = dot(first_normal, first_normal);
    const real last_area = dot(last_normal, last_normal);
    if (smaller(first_area, last_area) < real(1e-18)) return;
    const Vector on_first = first_normal * (slopes[0] * length / first_area);
    const Vector on_last = last_normal * (slopes[0] * length / last_area);
    gradient[0] += on_first;
    gradient[1] -=
        (on_first * dot(first, axis) + on_last * dot(last, axis)) * (1 / dot(axis, axis));
    gradient[2] += on_last;
  }
};

// A torsion, and the two angles along it.
struct BentTorsion {
  static constexpr int ATOMS = 4, VALUES = 3;
  Torsion torsion;
  Angle angles[2];
  real values[3];

  INLINE BentTorsion(const Vector* links)
      : torsion(links), angles{links, links + 1},
        values{torsion.values[0], angles[0].values[0], angles[1].values[0]} {}

  INLINE void add_gradient(const real* slopes, Vector* gradient) const {
    torsion.add_gradient(slopes, gradient);
    UNROLL for (int k = 0; k < 2; ++k) angles[k].add_gradient(slopes + 1 + k, gradient + k);
  }
};

// Two torsions that share three atoms, located on a square map of `size` cells a side. The
// values run from 0 to 1 across the cell that they fall in.
struct MappedTorsions {
  static constexpr int ATOMS = 5, VALUES = 2;
  Torsion torsions[2];
  real cells_per_radian, values[2];

  INLINE MappedTorsions(const Vector* links) : torsions{links, links + 1} {}

  // Returns the cell's index.
  INLINE int locate(int size) {
    cells_per_radian = size / real(2 * PI);
    int cell = 0;
    UNROLL for (int k = 0; k < 2; ++k) {
      const real scaled = (torsions[k].values[0] + real(PI)) * cells_per_radian;
      const int index = clamp(int(scaled), 0, size - 1);
      values[k] = scaled - index;
      cell = cell * size + index;
    }
    return cell;
  }

  INLINE void add_gradient(const real* slopes, Vector* gradient) const {
    UNROLL for (int k = 0; k < 2; ++k) {
      const real slope = slopes[k] * cells_per_radian;
      torsions[k].add_gradient(&slope, gradient + k);
    }
  }
};

// The first link's parts along two axes, which are the second and the fourth, and its square.
struct AxialStretch {
  static constexpr int ATOMS = 5, VALUES = 3;
  Vector stretch, axes[2];
  real inverse_lengths[2], values[3];

  INLINE AxialStretch(const Vector* links) : stretch(links[0]) {
    UNROLL for (int k = 0; k < 2; ++k) {
      const Vector axis = links[1 + 2 * k];
      inverse_lengths[k] = inverse_sqrt(dot(axis, axis));
      axes[k] = axis * inverse_lengths[k];
      values[k] = dot(stretch, axes[k]);
    }
    values[2] = dot(stretch, stretch);
  }

  INLINE void add_gradient(const real* slopes, Vector* gradient) const {
    gradient[0] += stretch * (2 * slopes[2]);
    UNROLL for (int k = 0; k < 2; ++k) {
      gradient[0] += axes[k] * slopes[k];
      gradient[1 + 2 * k] += (stretch - axes[k] * values[k]) * (slopes[k] * inverse_lengths[k]);
    }
  }
};
