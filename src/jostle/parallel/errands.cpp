// How CPU ranks hand out the rows of their own pairs, to themselves and to a helper on their node.
// It runs only on CPUs, and all but the last kernel on one thread.
#include <sched.h>

#include "backends/kernel.h"

// The steps are numbered in turns, from 1. The `door` holds the turn while a helper may come in,
// minus the turn while one is in, and otherwise 0.
struct Board {
  int door, next_row, rows, was_helped;

  INLINE int rows_left() const {
    return __atomic_load_n(&rows, __ATOMIC_RELAXED) - __atomic_load_n(&next_row, __ATOMIC_RELAXED);
  }
  INLINE bool is_open(int turn) const { return __atomic_load_n(&door, __ATOMIC_RELAXED) == turn; }
  INLINE void open(int turn) { __atomic_store_n(&door, turn, __ATOMIC_RELEASE); }
  INLINE bool shut(int turn, int to) {
    return __atomic_compare_exchange_n(&door, &turn, to, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
  }
};

// What a rank is doing: the rows that it has claimed, as pair_list.h reads them, and for whom.
struct Errand {
  int first_row, rows, turn, owner;
};

KERNEL(open_board, Board* board, int rows, Errand* errand) {
  if (!leads_launch()) return;
  errand->turn = errand->turn % (1 << 30) + 1;
  board->next_row = board->was_helped = 0;
  board->rows = rows;
  board->open(errand->turn);
}

// Takes the next rows. Once all are gone, it gets none.
KERNEL(claim_rows, Board* board, int most, Errand* errand) {
  if (!leads_launch()) return;
  errand->first_row = atomic_add(&board->next_row, most);
  errand->rows = clamp(board->rows - errand->first_row, 0, most);
}

// Goes in to the board with the most rows left, if it has more than `fewest`. Otherwise the owner
// is -1.
KERNEL(enter_busiest, const uint64* boards, int board_count, int fewest, Errand* errand) {
  if (!leads_launch()) return;
  Board* busiest = nullptr;
  for (int k = 0; k < board_count; ++k) {
    Board* board = reinterpret_cast<Board*>(boards[k]);
    if (!board->is_open(errand->turn) || board->rows_left() <= fewest) continue;
    busiest = board, errand->owner = k, fewest = board->rows_left();
  }
  if (busiest && busiest->shut(errand->turn, -errand->turn)) {
    busiest->was_helped = 1;
  } else {
    errand->owner = -1;
  }
}

KERNEL(leave_board, const uint64* boards, const Errand* errand) {
  if (leads_launch()) reinterpret_cast<Board*>(boards[errand->owner])->open(errand->turn);
}

// Waits for any helper to finish its errand.
KERNEL(close_board, Board* board, const Errand* errand) {
  while (leads_launch() && !board->shut(errand->turn, 0)) sched_yield();
}

// Moves what helpers have added up into the owner's first copy of the forces.
KERNEL(take_helpers_forces, const Board* board, SumRow* forces, SumRow* helpers, int copies,
       int slot_capacity, int slots) {
  for (int copy = 0; copy < copies * board->was_helped; ++copy) {
    SumRow* added = helpers + int64(copy) * slot_capacity;
    for (int slot : my_items(slots)) {
      UNROLL for (int k = 0; k < 4; ++k) forces[slot][k] += added[slot][k];
      added[slot] = {};
    }
  }
}
