// The size of the PME mesh.
#pragma once

#include "forces/cell.h"

struct Grid {
  int sizes[3];
  INLINE int wrap(int axis, int index) const {
    return index < sizes[axis] ? index : index - sizes[axis];
  }
};
