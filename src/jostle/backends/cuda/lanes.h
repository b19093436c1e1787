// Lanes on an NVIDIA GPU: a team is a warp. backends/cpu/lanes.h has the same functions.
#pragma once

constexpr int LANES = 32;
constexpr uint32 ALL_LANES = 0xffffffff;

using Reals = real;
using Fixeds = fixed;
using Ints = int;
using Mask = bool;

// These are repeated in backend.py.
constexpr int BLOCK = 128, TEAM_BLOCK = 64;

// A file may define REGISTERS, a thread's budget in single precision, before its includes.
#ifdef REGISTERS
#define BOUNDS(block) __launch_bounds__(block, 65536 / (block * REGISTERS * sizeof(real) / 4))
#else
#define BOUNDS(block) __launch_bounds__(block)
#endif
#define KERNEL(name, ...) extern "C" __global__ void BOUNDS(BLOCK) name(__VA_ARGS__)
#define TEAM_KERNEL(name, ...) extern "C" __global__ void BOUNDS(TEAM_BLOCK) name(__VA_ARGS__)

// ---- Sharing out work

INLINE int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE Ints lane_index() { return threadIdx.x % LANES; }

INLINE Range at_most_one(int item, int count) {
  return {item, item + (uint32(item) < uint32(count)), 1};
}

// A kernel with several loops gives each its own threads, starting at first_thread.
INLINE Range my_items(int count, int first_thread = 0) {
  return at_most_one(thread_index() - first_thread, count);
}

// The shuffle tells the compiler that the whole warp takes the same branches.
INLINE Range my_teams(int count) {
  return at_most_one(__shfl_sync(ALL_LANES, thread_index() / LANES, 0), count);
}

// Shares scalar items out among the lanes of one team.
INLINE Range my_lane_items(int count) { return {lane_index(), count, LANES}; }
INLINE bool leads_team() { return lane_index() == 0; }
INLINE bool leads_launch() { return thread_index() == 0; }
INLINE void sync_team() { __syncwarp(); }

// ---- Arithmetic

template <class T>
INLINE T where(bool condition, T taken, T otherwise) { return condition ? taken : otherwise; }
template <class T>
INLINE T smaller(T a, T b) { return min(a, b); }
template <class T>
INLINE T larger(T a, T b) { return max(a, b); }
template <class T>
INLINE T square_root(T x) { return sqrt(x); }

INLINE float inverse_sqrt(float x) { return rsqrtf(x); }
INLINE double inverse_sqrt(double x) { return rsqrt(x); }
INLINE real arc_tangent(real y, real x) { return atan2(y, x); }
INLINE real multiply_add(real a, real b, real c) { return fma(a, b, c); }
INLINE Reals to_signed_real(Fixeds x) { return real(signed_fixed(x)); }
INLINE Ints to_int(Fixeds x) { return int(x); }
INLINE Ints to_index(Reals x) { return int(x); }

template <class To, class From>
INLINE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// ---- Across lanes

INLINE bool any_lane(Mask mask) { return __any_sync(ALL_LANES, mask); }
INLINE int count_lanes(Mask mask) { return __popc(__ballot_sync(ALL_LANES, mask)); }

INLINE int rank_among(Mask mask) {
  return __popc(__ballot_sync(ALL_LANES, mask) & ((1u << lane_index()) - 1));
}

template <int WIDTH = LANES, class T>
INLINE T sum_neighbours(T value) {
  UNROLL for (int span = WIDTH / 2; span > 0; span /= 2)
    value += __shfl_xor_sync(ALL_LANES, value, span);
  return value;
}

INLINE real sum_lanes(Reals values) { return sum_neighbours(values); }

INLINE int least_in_team(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(ALL_LANES, value);
#else
  UNROLL for (int span = LANES / 2; span > 0; span /= 2)
    value = min(value, __shfl_xor_sync(ALL_LANES, value, span));
  return value;
#endif
}

// Returns `total` plus the values in earlier lanes, then adds all the values to `total`.
INLINE Ints running_sum(Ints values, int& total) {
  int sum = values;
  UNROLL for (int span = 1; span < LANES; span *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, sum, span);
    if (lane_index() >= span) sum += earlier;
  }
  const int before = total + sum - values;
  total += __shfl_sync(ALL_LANES, sum, LANES - 1);
  return before;
}

// ---- Memory

template <class T>
INLINE Ints load_lanes(const T* source) { return source[lane_index()]; }

// Other warps hide the wait for memory.
INLINE void prefetch(const void*) {}
template <class T>
INLINE void store_lanes(T* destination, Ints values) { destination[lane_index()] = T(values); }

template <int N>
INLINE Row<Fixeds, N> gather(const Row<fixed, N>* rows, Ints index) { return rows[uint32(index)]; }

// Whether the whole warp is here, and its threads' addresses follow each other by `size` bytes.
INLINE bool are_adjacent(const void* address, uint32 size) {
  if (__activemask() != ALL_LANES) return false;
  const uint32 start = uint32(reinterpret_cast<uint64>(address)) - lane_index() * size;
  return __all_sync(ALL_LANES, start == __shfl_sync(ALL_LANES, start, 0));
}

// Stores a thread's run of values. Where the runs are adjacent, a warp writes whole sectors, by way
// of shared memory. Only runs of three, the waters, are common enough to pay for that memory.
template <class Word, int N, class T>
INLINE void store_run(T* destination, const T (&values)[N]) {
  constexpr int WORDS = sizeof values / sizeof(Word);
  if (N == 3 && are_adjacent(destination, sizeof values)) {
    __shared__ Word staged[N == 3 ? BLOCK * WORDS : 1];
    Word* shared = staged + (threadIdx.x - lane_index()) * WORDS;
    UNROLL for (int k = 0; k < N; ++k)
      reinterpret_cast<T*>(shared)[lane_index() * N + k] = values[k];
    __syncwarp();
    Word* start = reinterpret_cast<Word*>(destination) - lane_index() * WORDS;
    UNROLL for (int k = 0; k < WORDS; ++k)
      start[k * LANES + lane_index()] = shared[k * LANES + lane_index()];
  } else {
    UNROLL for (int k = 0; k < N; ++k) destination[k] = values[k];
  }
}

// Packs the chosen values upwards from `start`. May overwrite LANES entries.
INLINE void append(int* start, Ints values, Mask chosen) {
  const int rank = rank_among(chosen);
  if (chosen) start[rank] = values;
}

// Packs the chosen values so that they finish just below `end`. May overwrite LANES entries.
INLINE void prepend(int* end, Ints values, Mask chosen) {
  append(end - count_lanes(chosen), values, chosen);
}

INLINE int atomic_add(int* target, int value) { return atomicAdd(target, value); }
INLINE void atomic_add(real* target, real value) { atomicAdd(target, value); }
INLINE void atomic_max(int* target, int value) { atomicMax(target, value); }
INLINE void atomic_min(int64* target, int64 value) { atomicMin(target, value); }

// ---- Per-atom sums. All threads add into one copy.

INLINE SumRow* my_sum_copy(SumRow* rows, int) { return rows; }

// Adds the first N values to a row: by one instruction, where the card has it.
template <int N>
INLINE void add_values(Row<real, 4>& row, Row<real, 4> values) {
#if __CUDA_ARCH__ >= 900
  if constexpr (sizeof(real) == 4 && N > 1) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(&row),
                 "f"(float(values[0])), "f"(float(values[1])), "f"(float(values[2])),
                 "f"(float(values[3])));
    return;
  }
#endif
  UNROLL for (int k = 0; k < N; ++k) atomicAdd(&row[k], values[k]);
}

template <class AnySum>
INLINE void add_fixed_point(AnySum& sum, real value) {
  if (value != 0) atomicAdd(reinterpret_cast<uint64*>(&sum), uint64(to_sum(value)));
}

template <int N, class AnyRow>
INLINE void add_row(AnyRow& row, Row<real, 4> values) {
  if constexpr (FIXED_POINT) {
    values = with_overflow_mark<N>(values);
    UNROLL for (int k = 0; k < 4; ++k) add_fixed_point(row[k], values[k]);
  } else {
    add_values<N>(row, values);
  }
}

// Adds each lane's values to its own row. A lane that is not active must hold zeros.
template <int N>
INLINE void scatter_add(SumRow* rows, Ints index, Row<Reals, 4> values, Mask active) {
  if constexpr (FIXED_POINT) {
    // Four lanes add one row in one instruction, which is a third of the traffic to the L2 cache.
    __shared__ Row<real, 4> staged[BLOCK];
    staged[threadIdx.x] = with_overflow_mark<N>(values);
    sync_team();
    const int column = lane_index() % 4;
    UNROLL for (int turn = 0; turn < 4; ++turn) {
      const int owner = turn * LANES / 4 + lane_index() / 4;
      add_fixed_point(rows[uint32(__shfl_sync(ALL_LANES, index, owner))][column],
                      staged[threadIdx.x - lane_index() + owner][column]);
    }
    sync_team();
  } else if (active) {
    add_row<N>(rows[uint32(index)], values);
  }
}

// The same for one scalar item. All the threads of a team must call it together.
template <int N>
INLINE void add_item_row(SumRow* rows, int index, Row<real, 4> values, bool active) {
  scatter_add<N>(rows, index, values, active);
}

// Sums each of 8 rows of values across the team, and adds the sums to 8 consecutive rows.
// Each exchange halves the values that a lane holds: 9 shuffles a column, instead of 40.
template <int N>
INLINE void add_team_sums(SumRow* rows, const Row<Reals, 4> (&values)[8]) {
  Row<real, 4> sums{};
  UNROLL for (int column = 0; column < N; ++column) {
    real held[8];
    UNROLL for (int k = 0; k < 8; ++k) held[k] = values[k][column];
    UNROLL for (int half = 4; half > 0; half /= 2) {
      const bool upper = lane_index() & (4 * half);
      UNROLL for (int k = 0; k < half; ++k) {
        const real given = upper ? held[k] : held[k + half];
        const real kept = upper ? held[k + half] : held[k];
        held[k] = kept + __shfl_xor_sync(ALL_LANES, given, 4 * half);
      }
    }
    sums[column] = sum_neighbours<4>(held[0]);
  }
  if (lane_index() % 4 == 0) add_row<N>(rows[lane_index() / 4], sums);
}

// ---- Sums over the whole system. Blocks spread their additions over a few copies.

constexpr int TOTAL_COPIES = 32;

INLINE double* my_total_copy(double* totals, int width) {
  return totals + blockIdx.x % TOTAL_COPIES * width;
}

// Adds every thread's value. All the threads of a team must call it together.
INLINE void add_total(double* total, double value) {
  double sum = sum_neighbours(value);
  // Multiples of 2⁻²⁰ add exactly, and so in any order, up to 8e9.
  if (FIXED_POINT) sum = rint(sum * 0x1p20) * 0x1p-20;
  if (leads_team() && sum != 0) atomicAdd(total, sum);
}

// Adds one thread's value, whatever the others of its team do.
INLINE void add_item_total(double* total, double value) {
  if (FIXED_POINT) value = rint(value * 0x1p20) * 0x1p-20;
  if (value != 0) atomicAdd(total, value);
}

// Adds each active lane's value to the total at its own index.
INLINE void add_indexed_total(double* totals, Ints index, Reals values, Mask active) {
  if (active) add_item_total(totals + index, values);
}
