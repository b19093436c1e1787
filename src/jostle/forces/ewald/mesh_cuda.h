// Spreading and gathering on a GPU. Neighbouring threads take one atom's points along z, so that
// their accesses fall in the same memory sector.
#pragma once

#include "forces/ewald/window.h"

constexpr int THREADS_PER_ATOM = ORDER == 4 ? 4 : 8;

// One thread's ORDER × ORDER points. Threads beyond the order get zero weight.
struct Layer {
  Stencil<real> x, y;
  real weight = 0, slope = 0;
  int first_z, z;

  INLINE Layer(Vector r, int layer, Grid grid, const Cell& cell)
      : x(r, 0, grid, cell), y(r, 1, grid, cell) {
    const Stencil<real> along_z(r, 2, grid, cell);
    first_z = int(along_z.first);
    z = grid.wrap(2, first_z + smaller(layer, ORDER - 1));
    UNROLL for (int k = 0; k < ORDER; ++k) {
      weight = k == layer ? along_z.weights[k] : weight;
      slope = k == layer ? along_z.slopes[k] : slope;
    }
  }

  INLINE uint32 point(int i, int j, Grid grid) const {
    const int row = grid.wrap(0, int(x.first) + i) * grid.sizes[1] + grid.wrap(1, int(y.first) + j);
    return row * grid.sizes[2] + z;
  }
};

constexpr int BLOCK_ATOMS = BLOCK / THREADS_PER_ATOM;
// 32 consecutive atoms of a liquid touch about 8 × 8 × 20 points of a tuned grid, and
// 11 × 11 × 28 of a usual one.
constexpr int TILE_POINTS = 4096;

// The block of the grid that a thread block's atoms touch. Adding them up in shared memory first
// cuts the traffic to the L2 cache, which is what limits spreading, about fivefold.
struct Tile {
  int corner[3];  // on the grid
  int sizes[3];
  int place[3];  // where this thread's atom starts in the tile

  // All the block's threads must call this. A neutral atom, or a blank, takes no room.
  INLINE Tile(const int* first, bool charged, Grid grid) {
    __shared__ int anchor[3], extremes[BLOCK / LANES][6];
    UNROLL for (int axis = 0; axis < 3; ++axis)
      if (threadIdx.x == 0) anchor[axis] = first[axis];
    __syncthreads();
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const int size = grid.sizes[axis], ahead = charged ? first[axis] - anchor[axis] : 0;
      place[axis] = ahead + (2 * ahead < -size ? size : 2 * ahead > size ? -size : 0);
      const int least = least_in_team(place[axis]), most = -least_in_team(-place[axis]);
      if (leads_team()) {
        extremes[threadIdx.x / LANES][axis] = least;
        extremes[threadIdx.x / LANES][axis + 3] = most;
      }
    }
    __syncthreads();
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      int least = 0, most = 0;
      UNROLL for (int team = 0; team < BLOCK / LANES; ++team) {
        least = smaller(least, extremes[team][axis]);
        most = larger(most, extremes[team][axis + 3]);
      }
      // Rows along z start and end at multiples of four, to leave as 16-byte additions.
      if (axis == 2) least -= (anchor[axis] + least) & 3;
      sizes[axis] = axis == 2 ? (most - least + ORDER + 3) & ~3 : most - least + ORDER;
      corner[axis] = anchor[axis] + least + (anchor[axis] + least < 0 ? grid.sizes[axis] : 0);
      place[axis] -= least;
    }
  }

  INLINE bool fits(Grid grid) const {
    return sizes[0] <= grid.sizes[0] && sizes[1] <= grid.sizes[1] && sizes[2] <= grid.sizes[2] &&
           int64(sizes[0] * sizes[1]) * sizes[2] <= TILE_POINTS;
  }

  INLINE void flush(const int4* counts, real unit, Grid grid, real* density) const {
    const int row_length = sizes[2] / 4;
    const float per_row = 1.0f / row_length, per_plane = 1.0f / sizes[1];
    for (int k = threadIdx.x; k < sizes[0] * sizes[1] * row_length; k += BLOCK) {
      const int4 four = counts[k];
      if ((four.x | four.y | four.z | four.w) == 0) continue;
      const int row = (k + 0.5f) * per_row, x = (row + 0.5f) * per_plane;
      const int plane = grid.wrap(0, corner[0] + x), y = row - x * sizes[1];
      const int line = plane * grid.sizes[1] + grid.wrap(1, corner[1] + y);
      const int z = grid.wrap(2, corner[2] + 4 * (k - row * row_length));
      add_values<4>(*reinterpret_cast<Row<real, 4>*>(density + line * grid.sizes[2] + z),
                    {four.x * unit, four.y * unit, four.z * unit, four.w * unit});
    }
  }
};

// Shared memory has atomic additions only for integers, so the tile counts in `charge_unit`s.
KERNEL(spread, const SortedAtom* sorted, const int* cluster_count, const Cell* cell, Grid grid,
       real* density, real charge_unit) {
  __shared__ int4 counts[TILE_POINTS / 4];
  const int slots = *cluster_count * CLUSTER, slot = thread_index() / THREADS_PER_ATOM;
  if (blockIdx.x * BLOCK_ATOMS >= slots) return;
  const SortedAtom atom = sorted[smaller(slot, slots - 1)];
  const int level = threadIdx.x % THREADS_PER_ATOM;
  const Layer layer(offset_from(SortedAtom{}, atom, cell->resolution), level, grid, *cell);
  const real charge = slot < slots ? same_bits<real>(atom[3]) : 0;
  const auto for_each_point = [&](auto visit) {
    if (charge * layer.weight == 0) return;
    UNROLL for (int i = 0; i < ORDER; ++i) {
      const real share = charge * layer.weight * layer.x.weights[i] / charge_unit;
      UNROLL for (int j = 0; j < ORDER; ++j) visit(i, j, share * layer.y.weights[j]);
    }
  };

  if (sizeof(real) == 4 && grid.sizes[2] % 4 == 0) {
    for (int k = threadIdx.x; k < TILE_POINTS / 4; k += BLOCK) counts[k] = {};
    const int first[3] = {int(layer.x.first), int(layer.y.first), layer.first_z};
    const Tile tile(first, charge != 0, grid);
    if (tile.fits(grid)) {
      int* start = &counts[0].x + (tile.place[0] * tile.sizes[1] + tile.place[1]) * tile.sizes[2] +
                   tile.place[2] + level;
      for_each_point([&](int i, int j, real units) {
        atomicAdd(start + (i * tile.sizes[1] + j) * tile.sizes[2], __float2int_rn(units));
      });
      __syncthreads();
      return tile.flush(counts, charge_unit, grid, density);
    }
  }
  for_each_point([&](int i, int j, real units) {
    atomicAdd(density + layer.point(i, j, grid), rint(units) * charge_unit);
  });
}

// Whole warps take part in the shuffles, since a cluster has a multiple of 32 threads.
KERNEL(gather_forces, const SortedAtom* sorted, const int* cluster_count, const Cell* cell,
       Grid grid, const real* potential, SumRow* forces) {
  for (int item : my_items(*cluster_count * CLUSTER * THREADS_PER_ATOM)) {
    const SortedAtom atom = sorted[item / THREADS_PER_ATOM];
    const Vector r = offset_from(SortedAtom{}, atom, cell->resolution);
    const Layer layer(r, item % THREADS_PER_ATOM, grid, *cell);
    Vector sum{};
    UNROLL for (int i = 0; i < ORDER; ++i) {
      real along = 0, across = 0;
      UNROLL for (int j = 0; j < ORDER; ++j) {
        const real value = potential[layer.point(i, j, grid)];
        along += value * layer.y.weights[j];
        across += value * layer.y.slopes[j];
      }
      sum += {along * layer.x.slopes[i], across * layer.x.weights[i], along * layer.x.weights[i]};
    }
    const Vector gradient{sum_neighbours<THREADS_PER_ATOM>(sum.x * layer.weight),
                          sum_neighbours<THREADS_PER_ATOM>(sum.y * layer.weight),
                          sum_neighbours<THREADS_PER_ATOM>(sum.z * layer.slope)};
    if (item % THREADS_PER_ATOM == 0 && same_bits<real>(atom[3]) != 0) {
      add_row<3>(forces[item / THREADS_PER_ATOM],
                 mesh_force(gradient, same_bits<real>(atom[3]), grid, *cell));
    }
  }
}
