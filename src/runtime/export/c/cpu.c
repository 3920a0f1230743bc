/* Running a grid on the CPU: on OpenMP's threads, if this is compiled with it. */

#include <math.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

/* What passes between the host and a running program. The last two members are the host's own. */
typedef struct despina_frame {
  const uint64_t* arguments;
  int32_t program[3], grid[3];
  int64_t cache_share;
  int64_t (*poll)(struct despina_frame*);
  void (*fail)(struct despina_frame*, int64_t site);
  void (*print)(void);
  void (*math)(struct despina_frame*, int64_t site, int64_t lanes, uint64_t* bits);
  struct despina_run* run;
  void* arena;
} despina_frame;

typedef struct {
  bool (*test)(void);
  _Atomic int verdict; /* 0 until it has been tested, then 1 if this machine is one, else -1 */
} despina_processor;

typedef struct despina_cpu_code {
  despina_processor* processor;
  void (*entry)(despina_frame*, void* arena);
  size_t arena_bytes;
  bool may_wait; /* one program for another */
  void (*math)(despina_frame*, int64_t site, int64_t lanes, uint64_t* bits);
  const char* const* assertions;
  /* Of fused programs: how many run as one, and the number of parameters, of which the grid's sizes are the last. */
  despina_grid programs_per_block;
  size_t fused_parameters;
  _Atomic int64_t program_time; /* in the latest launch, or 0 */
} despina_cpu_code;

typedef struct despina_run {
  despina_cpu_code* code;
  const despina_call* call;
  int64_t count;
  int threads;
  _Atomic int status;
  int64_t failed_site;
  _Alignas(64) _Atomic int64_t next;
} despina_run;

/* In nanoseconds. Less work than the first is done sooner than other threads could join in. A thread takes consecutive
   programs for about the second, so that it streams through memory. */
enum { DESPINA_WORTH_SHARING = 20000, DESPINA_SHARE_TIME = 500000 };

typedef struct {
  _Alignas(64) size_t bytes; /* that follow this */
} despina_arena;

static pthread_key_t despina_arena_key;
static bool despina_has_arena_key;
/* A larger output will have left the caches when it is next read. */
static int64_t despina_cacheable_bytes = INT64_MAX;
/* Threads beyond a container's quota would use it up early in each period, and then all would be stopped. */
static long despina_most_threads = INT32_MAX;

/* Those that the file lacks stay as they are. */
static void despina_read_numbers(const char* path, long numbers[2]) {
  FILE* file = fopen(path, "re");
  if (!file) return;
  for (int i = 0; i < 2 && fscanf(file, "%ld", &numbers[i]) == 1;) ++i;
  fclose(file);
}

static void despina_prepare_cpu(void) {
  despina_has_arena_key = pthread_key_create(&despina_arena_key, free) == 0;
  long kilobytes[2] = {0}, quota[3] = {0}; /* the quota, then its period */
  despina_read_numbers("/sys/devices/system/cpu/cpu0/cache/index3/size", kilobytes);
  if (kilobytes[0] > 0) despina_cacheable_bytes = (int64_t)kilobytes[0] * 1024 / 4;
  despina_read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota[0]);
  despina_read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &quota[1]);
  despina_read_numbers("/sys/fs/cgroup/cpu.max", quota);
  if (quota[0] > 0 && quota[1] > 0 && !getenv("OMP_NUM_THREADS")) despina_most_threads = (quota[0] - 1) / quota[1] + 1;
}

/* The thread's scratch memory, which it keeps until it ends. */
static void* despina_arena_of(size_t bytes) {
  if (!despina_has_arena_key) return NULL;
  despina_arena* arena = pthread_getspecific(despina_arena_key);
  if (arena && arena->bytes >= bytes) return arena + 1;
  despina_arena* larger = aligned_alloc(64, (bytes / 64 + 2) * 64);
  if (!larger || pthread_setspecific(despina_arena_key, larger) != 0) {
    free(larger);
    return NULL;
  }
  free(arena);
  larger->bytes = bytes;
  return larger + 1;
}

static int64_t despina_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t despina_poll(despina_frame* frame) {
  if (frame->run->code->may_wait) sched_yield(); /* the program that it waits for may need this core */
  return frame->run->status;
}

static void despina_assertion_fails(despina_frame* frame, int64_t site) {
  if (atomic_exchange(&frame->run->status, DESPINA_ASSERTION_FAILED) != DESPINA_ASSERTION_FAILED)
    frame->run->failed_site = site;
}

static void despina_run_programs(despina_frame* frame, int64_t first, int64_t last) {
  const despina_run* run = frame->run;
  int32_t* program = frame->program;
  program[0] = (int32_t)(first % frame->grid[0]);
  program[1] = (int32_t)(first / frame->grid[0] % frame->grid[1]);
  program[2] = (int32_t)(first / frame->grid[0] / frame->grid[1]);
  for (int64_t n = first; n < last && run->status == 0; ++n) {
    run->code->entry(frame, frame->arena);
    for (int axis = 0; axis < 3 && ++program[axis] == frame->grid[axis]; ++axis) program[axis] = 0;
  }
}

/* Shares shrink towards the end, so that the threads finish together even if programs are uneven. */
static int64_t despina_share_size(const despina_run* run, int64_t wanted) {
  const int64_t fair = run->threads == 1 ? wanted : (run->count - run->next) / (2 * (int64_t)run->threads);
  const int64_t size = wanted < fair ? wanted : fair;
  return run->code->may_wait || size < 1 ? 1 : size;
}

/* Runs programs until none are left or the time is up. They are handed out in ascending order, so one that waits for an
   earlier one is never stuck. */
static void despina_work(despina_run* run, int64_t limit) {
  const despina_grid grid = run->call->grid;
  despina_frame frame = {.arguments = run->call->values,
                         .grid = {(int32_t)grid.x, (int32_t)grid.y, (int32_t)grid.z},
                         .cache_share = despina_cacheable_bytes / run->count,
                         .poll = despina_poll,
                         .fail = despina_assertion_fails,
                         .math = run->code->math,
                         .run = run,
                         .arena = despina_arena_of(run->code->arena_bytes)};
  if (!frame.arena) run->status = DESPINA_OUT_OF_MEMORY;
  if (run->count == 1) despina_run_programs(&frame, run->next++, 1);
  const int64_t share_time = limit < DESPINA_SHARE_TIME ? limit : DESPINA_SHARE_TIME;
  const int64_t start = run->count == 1 ? 0 : despina_now();
  int64_t done = 0, each = 0;
  for (int64_t spent = 0; spent < limit && run->status == 0 && run->next < run->count;) {
    const int64_t size = done == 0 ? 1 : despina_share_size(run, share_time / each);
    const int64_t first = atomic_fetch_add(&run->next, size);
    if (first >= run->count) break;
    const int64_t last = first + size < run->count ? first + size : run->count;
    despina_run_programs(&frame, first, last);
    done += last - first;
    spent = despina_now() - start;
    each = spent / done + 1;
  }
  if (done > 0) atomic_store_explicit(&run->code->program_time, each, memory_order_relaxed);
  atomic_thread_fence(memory_order_seq_cst); /* for stores that went round the caches */
}

#ifdef _OPENMP
int omp_get_max_threads(void);
#endif

static int despina_run_grid(despina_cpu_code* code, const despina_call* call) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, despina_prepare_cpu);
  const int64_t plane = call->grid.x * call->grid.y;
  if (plane > (INT64_C(1) << 62) / call->grid.z)
    return despina_fail(DESPINA_NO_VARIANT, call->kernel, "the grid has more than 2^62 programs");
  despina_run run = {.code = code, .call = call, .count = plane * call->grid.z, .threads = 1};
  const int64_t expected = code->program_time;
  const bool seems_small = expected > 0 && expected < DESPINA_WORTH_SHARING / run.count && !code->may_wait;
  if (run.count == 1 || seems_small) despina_work(&run, 2 * DESPINA_WORTH_SHARING);
  if (run.next < run.count && run.status == 0) {
#ifdef _OPENMP
    run.threads = omp_get_max_threads() < despina_most_threads ? omp_get_max_threads() : (int)despina_most_threads;
#pragma omp parallel num_threads(run.threads)
#endif
    despina_work(&run, INT64_MAX);
  }
  if (run.status == DESPINA_ASSERTION_FAILED)
    return despina_fail(DESPINA_ASSERTION_FAILED, call->kernel, "%s", code->assertions[run.failed_site]);
  if (run.status == 0) return 0;
  return despina_fail(DESPINA_OUT_OF_MEMORY, call->kernel, "no memory for %zu bytes of tiles", code->arena_bytes);
}

static int despina_run_fused(despina_cpu_code* code, const despina_call* call) {
  const despina_grid grid = call->grid, each = code->programs_per_block;
  const uint64_t sizes[3] = {(uint64_t)grid.x, (uint64_t)grid.y, (uint64_t)grid.z};
  uint64_t values[code->fused_parameters];
  memcpy(values, call->values, sizeof values - sizeof sizes);
  memcpy(&values[code->fused_parameters - 3], sizes, sizeof sizes);
  despina_call blocks = *call;
  blocks.values = values;
  blocks.grid = (despina_grid){(grid.x - 1) / each.x + 1, (grid.y - 1) / each.y + 1, (grid.z - 1) / each.z + 1};
  return despina_run_grid(code, &blocks);
}

static bool despina_is_here(despina_processor* processor) {
  if (processor->verdict == 0) processor->verdict = processor->test() ? 1 : -1;
  return processor->verdict > 0;
}

static int despina_launch_on_cpu(const despina_variant* variants, const despina_call* call) {
  const char* misfit = NULL;
  for (; variants->misfit; ++variants) {
    if (variants->cpu && despina_is_here(variants->cpu->processor) && despina_fits(variants, call, &misfit))
      return (variants->cpu->fused_parameters > 0 ? despina_run_fused : despina_run_grid)(variants->cpu, call);
  }
  if (misfit) return despina_fail(DESPINA_NO_VARIANT, call->kernel, "%s", misfit);
  return despina_fail(DESPINA_NO_CODE, call->kernel, "it was not exported for this processor, or for an earlier one");
}
