// Runs a list of launches on a team of threads, with a barrier wherever the list asks for one.
// It needs nothing from the C++ library at link time. The pool is not OpenMP's, since GCC's runtime
// hangs in the child of a fork, and under OMP_PROC_BIND starts every team on the same core.
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include <atomic>
#include <new>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace {

struct Launch {
  void (*enter)(void** arguments, int thread, int threads);
  void** arguments;
  unsigned long long then_wait;
};

// Phases last microseconds, so a waiting thread spins. After PAUSE_SPINS it also yields, in case
// the cores are oversubscribed. An idle worker sleeps after IDLE_SPINS.
constexpr unsigned PAUSE_SPINS = 1000, IDLE_SPINS = 2000;

void spin_once(unsigned spins) {
#ifdef __SSE2__
  _mm_pause();
#endif
  if (spins > PAUSE_SPINS) sched_yield();
}

class Barrier {
  alignas(64) std::atomic<int> arrived{0};
  alignas(64) std::atomic<int> generation{0};

 public:
  void wait(int threads) {
    const int current = generation.load(std::memory_order_acquire);
    if (arrived.fetch_add(1, std::memory_order_acq_rel) == threads - 1) {
      arrived.store(0, std::memory_order_relaxed);
      generation.store(current + 1, std::memory_order_release);
    }
    for (unsigned spins = 0; generation.load(std::memory_order_acquire) == current; ++spins)
      spin_once(spins);
  }
};

// Lanes far beyond the cutoff underflow, and x86 cores take a slow path for denormal numbers.
struct FlushDenormals {
#ifdef __SSE2__
  const unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

struct Job {
  const Launch* launches;
  int count;
  Barrier barrier;

  void run(int thread, int threads) {
    [[maybe_unused]] FlushDenormals flush;
    for (const Launch* launch = launches; launch != launches + count; ++launch) {
      launch->enter(launch->arguments, thread, threads);
      if (launch->then_wait) barrier.wait(threads);
    }
  }
};

// A thread of the pool. It waits until it is handed a job, and clears `job` when it is done.
struct Worker {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t handed = PTHREAD_COND_INITIALIZER;
  std::atomic<Job*> job{nullptr};
  int thread = 0, threads = 0;
  Worker* next = nullptr;

  void hand(Job& work, int number, int count) {
    thread = number;
    threads = count;
    pthread_mutex_lock(&mutex);
    job = &work;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&handed);
  }

  static void* serve(void* self) {
    for (Worker& worker = *static_cast<Worker*>(self);;) {
      for (unsigned spins = 0; !worker.job && spins < IDLE_SPINS; ++spins) spin_once(spins);
      if (!worker.job) {
        pthread_mutex_lock(&worker.mutex);
        while (!worker.job) pthread_cond_wait(&worker.handed, &worker.mutex);
        pthread_mutex_unlock(&worker.mutex);
      }
      worker.job.load()->run(worker.thread, worker.threads);
      worker.job = nullptr;
    }
  }
};

// The idle workers of the whole process. Simulations that run side by side each take their own.
class Pool {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  Worker* idle = nullptr;

  // Null if the system allows no more threads.
  static Worker* create_worker() {
    void* memory = malloc(sizeof(Worker));
    pthread_t handle;
    if (memory && pthread_create(&handle, nullptr, Worker::serve, new (memory) Worker) == 0)
      return static_cast<Worker*>(memory);
    free(memory);
    return nullptr;
  }

 public:
  Worker* take() {
    pthread_mutex_lock(&mutex);
    Worker* worker = idle;
    if (worker) idle = worker->next;
    pthread_mutex_unlock(&mutex);
    return worker ? worker : create_worker();
  }

  void give_back(Worker* worker) {
    pthread_mutex_lock(&mutex);
    worker->next = idle;
    idle = worker;
    pthread_mutex_unlock(&mutex);
  }
} pool;

// The child of a fork has none of its parent's workers.
[[maybe_unused]] const int fork_handler_status =
    pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });

void run_on_threads(Job& job, int requested) {
  Worker* team = nullptr;
  int threads = 1;
  for (Worker* worker; threads < requested && (worker = pool.take()); ++threads) {
    worker->next = team;
    team = worker;
  }
  int number = threads;
  for (Worker* worker = team; worker; worker = worker->next) worker->hand(job, --number, threads);
  job.run(0, threads);
  while (Worker* worker = team) {
    for (unsigned spins = 0; worker->job; ++spins) spin_once(spins);
    team = worker->next;
    pool.give_back(worker);
  }
}

}  // namespace

extern "C" void run_launches(const Launch* launches, int count, int threads) {
  Job job{launches, count};
  run_on_threads(job, threads);
}
