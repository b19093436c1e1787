// Lanes on a CPU: a team is one thread's SIMD register. backends/cuda/lanes.h documents each
// function. Everything here is portable; x86.h overloads the few that intrinsics speed up.
#pragma once

#include <math.h>
#include <string.h>

#include <utility>

constexpr int LANES = VECTOR_BYTES / sizeof(real);

typedef real Reals __attribute__((vector_size(VECTOR_BYTES)));
typedef fixed Fixeds __attribute__((vector_size(VECTOR_BYTES)));
using Mask = decltype(Reals{} < Reals{});
using Ints = Mask;

#define KERNEL(name, ...) static void name(__VA_ARGS__)
#define TEAM_KERNEL KERNEL

// ---- Sharing out work. Each thread takes one run of consecutive items.

static thread_local int worker, workers;

template <class... Parameters, size_t... K>
void call_kernel(void (*kernel)(Parameters...), void** arguments, std::index_sequence<K...>) {
  kernel(*static_cast<Parameters*>(arguments[K])...);
}

template <class... Parameters>
void enter_kernel(void (*kernel)(Parameters...), void** arguments, int thread, int threads) {
  worker = thread;
  workers = threads;
  call_kernel(kernel, arguments, std::index_sequence_for<Parameters...>{});
}

#define EXPORT_KERNEL(name)                                               \
  extern "C" void enter_##name(void** arguments, int thread, int threads) { \
    enter_kernel(name, arguments, thread, threads);                       \
  }

INLINE Range my_items(int count, int = 0) {
  return {int(int64(count) * worker / workers), int(int64(count) * (worker + 1) / workers), 1};
}
INLINE Range my_teams(int count) { return my_items(count); }
INLINE Range my_lane_items(int count) { return {0, count, 1}; }
INLINE bool leads_team() { return true; }
INLINE bool leads_launch() { return worker == 0; }
INLINE void sync_team() {}

#define EACH_LANE(lane) UNROLL for (int lane = 0; lane < LANES; ++lane)

INLINE Ints lane_index() {
  Ints index{};
  EACH_LANE(lane) index[lane] = lane;
  return index;
}

// ---- Arithmetic

template <class Condition, class T>
INLINE T where(Condition condition, T taken, T otherwise) { return condition ? taken : otherwise; }
template <class T>
INLINE T smaller(T a, T b) { return a < b ? a : b; }
template <class T>
INLINE T larger(T a, T b) { return a > b ? a : b; }

INLINE float square_root(float x) { return sqrtf(x); }
INLINE double square_root(double x) { return sqrt(x); }
INLINE real arc_tangent(real y, real x) { return atan2(y, x); }

#define LANE_BY_LANE(function)                      \
  INLINE Reals function(Reals x) {                  \
    EACH_LANE(lane) x[lane] = function(x[lane]);    \
    return x;                                       \
  }
LANE_BY_LANE(square_root)
LANE_BY_LANE(sin)
LANE_BY_LANE(cos)
LANE_BY_LANE(tanh)
LANE_BY_LANE(erf)
LANE_BY_LANE(erfc)
LANE_BY_LANE(rint)
LANE_BY_LANE(floor)
#if SINGLE_PRECISION
#include "backends/cpu/exp_log.h"
#else
LANE_BY_LANE(exp)
LANE_BY_LANE(log)
#endif

template <class T>
INLINE T inverse_sqrt(T x) { return real(1) / square_root(x); }

INLINE Reals multiply_add(Reals a, Reals b, Reals c) { return a * b + c; }
INLINE real to_signed_real(fixed x) { return real(signed_fixed(x)); }
INLINE Reals to_signed_real(Fixeds x) { return __builtin_convertvector((Ints)x, Reals); }
INLINE Ints to_int(Fixeds x) { return (Ints)x; }
INLINE Ints to_index(Reals x) { return __builtin_convertvector(x, Ints); }

template <class To, class From>
INLINE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// ---- Across lanes

template <class AnyMask>
INLINE uint32 lane_bits(AnyMask mask) {
  uint32 bits = 0;
  EACH_LANE(lane) bits |= mask[lane] & (1 << lane);
  return bits;
}

template <class AnyReals>
INLINE real sum_lanes(AnyReals values) {
  real sum = 0;
  EACH_LANE(lane) sum += values[lane];
  return sum;
}

INLINE Ints running_sum(Ints values, int& total) {
  Ints before{};
  EACH_LANE(lane) {
    before[lane] = total;
    total += values[lane];
  }
  return before;
}

// ---- Memory

template <class T>
INLINE Ints load_lanes(const T* source) {
  typedef T Narrow __attribute__((vector_size(LANES * sizeof(T))));
  Narrow values;
  memcpy(&values, source, sizeof values);
  return __builtin_convertvector(values, Ints);
}

template <class T>
INLINE void store_lanes(T* destination, Ints values) {
  EACH_LANE(lane) destination[lane] = T(values[lane]);
}

template <int N, class AnyInts>
INLINE Row<Fixeds, N> gather(const Row<fixed, N>* rows, AnyInts index) {
  Row<Fixeds, N> columns{};
  EACH_LANE(lane) {
    UNROLL for (int k = 0; k < N; ++k) columns[k][lane] = rows[index[lane]][k];
  }
  return columns;
}

template <class Word, int N, class T>
INLINE void store_run(T* destination, const T (&values)[N]) {
  UNROLL for (int k = 0; k < N; ++k) destination[k] = values[k];
}

template <class AnyInts>
INLINE void append(int* start, AnyInts values, AnyInts chosen) {
  EACH_LANE(lane) {
    *start = values[lane];
    start -= chosen[lane];
  }
}

template <class AnyInts>
INLINE void prepend(int* end, AnyInts values, AnyInts chosen) {
  EACH_LANE(lane) {
    end[-1] = values[LANES - 1 - lane];
    end += chosen[LANES - 1 - lane];
  }
}

// Starts to fetch an address, which may be invalid, into the second-level cache.
INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

INLINE int atomic_add(int* target, int value) {
  return __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

INLINE void atomic_add(real* target, real value) {
  real seen, sum;
  __atomic_load(target, &seen, __ATOMIC_RELAXED);
  do sum = seen + value;
  while (!__atomic_compare_exchange(target, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

template <class T, class Better>
INLINE void atomic_improve(T* target, T value, Better better) {
  T seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (better(value, seen) && !__atomic_compare_exchange_n(target, &seen, value, true,
                                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
INLINE void atomic_max(int* target, int value) {
  atomic_improve(target, value, [](int a, int b) { return a > b; });
}
INLINE void atomic_min(int64* target, int64 value) {
  atomic_improve(target, value, [](int64 a, int64 b) { return a < b; });
}

// ---- Sums. Each thread adds into a copy of its own, so nothing here is atomic.

INLINE SumRow* my_sum_copy(SumRow* rows, int row_count) { return rows + int64(worker) * row_count; }

template <int N>
INLINE void add_row(SumRow& row, Row<real, 4> values) {
  values = with_overflow_mark<N>(values);
  UNROLL for (int k = 0; k < (FIXED_POINT ? 4 : N); ++k) row[k] += to_sum(values[k]);
}

template <int N>
INLINE void add_item_row(SumRow* rows, int index, Row<real, 4> values, bool) {
  add_row<N>(rows[index], values);
}

template <int N, class AnyRow>
INLINE void scatter_add(AnyRow* rows, Ints index, Row<Reals, 4> values, Mask) {
  EACH_LANE(lane) {
    add_row<N>(rows[index[lane]],
               {values[0][lane], values[1][lane], values[2][lane], values[3][lane]});
  }
}

#if VECTOR_BYTES > 16 && SINGLE_PRECISION
#include "backends/cpu/x86.h"
#endif

INLINE bool any_lane(Mask mask) { return lane_bits(mask) != 0; }
INLINE int count_lanes(Mask mask) { return __builtin_popcount(lane_bits(mask)); }

template <int N>
INLINE void add_team_sums(SumRow* rows, const Row<Reals, 4> (&values)[8]) {
  UNROLL for (int row = 0; row < 8; ++row) {
    Row<real, 4> sums{};
    UNROLL for (int k = 0; k < N; ++k) sums[k] = sum_lanes(values[row][k]);
    add_row<N>(rows[row], sums);
  }
}

INLINE double* my_total_copy(double* totals, int width) { return totals + worker * width; }
INLINE void add_total(double* total, double value) { *total += value; }
INLINE void add_total(double* total, Reals values) { EACH_LANE(lane) *total += values[lane]; }
INLINE void add_item_total(double* total, double value) { *total += value; }

INLINE void add_indexed_total(double* totals, Ints index, Reals values, Mask active) {
  for (uint32 left = lane_bits(active); left; left &= left - 1)
    totals[index[__builtin_ctz(left)]] += values[__builtin_ctz(left)];
}
