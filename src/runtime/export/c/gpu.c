/* Loading code into CUDA contexts, and launching it.

   What is known of a context is kept by its id, since the handle of one that is destroyed may be used again. The lists
   only grow, so launches read them with no lock. What is loaded stays, since a CUDA graph may refer to it. */

typedef struct despina_context {
  struct despina_context* next;
  unsigned long long id;
  int device, architecture, shared_bytes, multiprocessors;
} despina_context;

typedef struct despina_function {
  struct despina_function* next;
  const despina_context* context;
  void* handle;
  uint64_t anchor; /* the base of the tensor maps that have no other */
  int blocks_per_multiprocessor;
} despina_function;

/* The arguments of cuTensorMapEncodeTiled that differ between maps, innermost axis first. */
typedef struct {
  int base; /* a parameter's number, or -1 */
  int type, swizzle;
  unsigned rank;
  uint32_t box[5];
  uint64_t extents[5], strides[5];
} despina_tiling;

/* A kernel and the recipe for launching it. */
typedef struct despina_gpu_code {
  const char *entry, *ptx, *cubin;
  int architecture;
  bool runs_on_later; /* architectures, from its PTX */
  int threads, shared_bytes, parameter_count;
  bool is_cooperative, is_persistent, uses_multicast;
  int rounds, group_axis, least_group_size, cluster_axis;
  int programs_per_block[3];
  int map_count;
  const char* anchor;
  void (*describe_maps)(const uint64_t* values, despina_tiling* maps);
  _Atomic(despina_function*) loaded;
} despina_gpu_code;

static pthread_mutex_t despina_loading = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(despina_context*) despina_contexts;

__attribute__((unused)) static uint64_t despina_extent(uint64_t size) {
  return (int64_t)size < 1 ? 1 : size > INT32_MAX ? INT32_MAX : size;
}

__attribute__((unused)) static uint64_t despina_quotient(uint64_t dividend, uint64_t divisor) {
  return (int64_t)divisor > 0 ? (uint64_t)((int64_t)dividend / (int64_t)divisor) : 0;
}

__attribute__((unused)) static uint64_t despina_minimum(uint64_t a, uint64_t b) {
  return (int64_t)a < (int64_t)b ? a : b;
}

__attribute__((unused)) static uint64_t despina_maximum(uint64_t a, uint64_t b) {
  return (int64_t)a < (int64_t)b ? b : a;
}

/* A green context has only some of its device's multiprocessors. */
static int despina_multiprocessors_of(void* context, int otherwise) {
  struct {
    _Alignas(8) char header[96];
    int count;
    char rest[412];
  } share = {.count = 0};
  const bool is_told = despina_driver.cuCtxGetDevResource && !despina_driver.cuCtxGetDevResource(context, &share, 1);
  return is_told && share.count > 0 ? share.count : otherwise;
}

/* `handle` is the current context. */
static int despina_find_context(void* handle, const despina_context** found) {
  despina_context context = {.next = NULL};
  DESPINA_TRY(despina_driver.cuCtxGetId(handle, &context.id));
  for (*found = despina_contexts; *found; *found = (*found)->next) {
    if ((*found)->id == context.id) return 0;
  }
  enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED_BYTES = 97 };
  int major, minor;
  DESPINA_TRY(despina_driver.cuCtxGetDevice(&context.device));
  DESPINA_TRY(despina_driver.cuDeviceGetAttribute(&major, MAJOR, context.device));
  DESPINA_TRY(despina_driver.cuDeviceGetAttribute(&minor, MINOR, context.device));
  DESPINA_TRY(despina_driver.cuDeviceGetAttribute(&context.shared_bytes, SHARED_BYTES, context.device));
  DESPINA_TRY(despina_driver.cuDeviceGetAttribute(&context.multiprocessors, MULTIPROCESSORS, context.device));
  context.architecture = 10 * major + minor;
  context.multiprocessors = despina_multiprocessors_of(handle, context.multiprocessors);

  pthread_mutex_lock(&despina_loading);
  despina_context* kept = despina_contexts;
  while (kept && kept->id != context.id) kept = kept->next;
  if (!kept && (kept = malloc(sizeof context))) {
    context.next = despina_contexts;
    *kept = context;
    despina_contexts = kept;
  }
  pthread_mutex_unlock(&despina_loading);
  *found = kept;
  return kept ? 0 : DESPINA_OUT_OF_MEMORY;
}

static int despina_load_image(const char* image, const char* entry, void** module, void** function) {
  DESPINA_TRY(despina_driver.cuModuleLoadData(module, image));
  return despina_driver.cuModuleGetFunction(function, *module, entry);
}

static int despina_load(despina_gpu_code* code, const despina_context* context) {
  enum { MOST_DYNAMIC_SHARED_BYTES = 8 };
  despina_function function = {.next = code->loaded, .context = context};
  void* module;
  /* The driver refuses a cubin that is for another chip, or from a later toolkit. It can still assemble the PTX. */
  if (!code->cubin || despina_load_image(code->cubin, code->entry, &module, &function.handle) != 0)
    DESPINA_TRY(despina_load_image(code->ptx, code->entry, &module, &function.handle));
  if (code->anchor) DESPINA_TRY(despina_driver.cuModuleGetGlobal_v2(&function.anchor, NULL, module, code->anchor));
  DESPINA_TRY(despina_driver.cuFuncSetAttribute(function.handle, MOST_DYNAMIC_SHARED_BYTES, code->shared_bytes));
  DESPINA_TRY(despina_driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
      &function.blocks_per_multiprocessor, function.handle, code->threads, (size_t)code->shared_bytes));
  despina_function* kept = malloc(sizeof function);
  if (!kept) return DESPINA_OUT_OF_MEMORY;
  *kept = function;
  code->loaded = kept;
  return 0;
}

static const despina_function* despina_loaded_in(const despina_gpu_code* code, const despina_context* context) {
  const despina_function* function = code->loaded;
  while (function && function->context != context) function = function->next;
  return function;
}

static int despina_find_function(despina_gpu_code* code, const despina_context* context,
                                 const despina_function** found) {
  if ((*found = despina_loaded_in(code, context))) return 0;
  pthread_mutex_lock(&despina_loading);
  const int result = despina_loaded_in(code, context) ? 0 : despina_load(code, context);
  pthread_mutex_unlock(&despina_loading);
  *found = despina_loaded_in(code, context);
  return result;
}

static int64_t despina_resident_blocks(const despina_function* function, void* stream) {
  int multiprocessors = function->context->multiprocessors;
  void* home;
  unsigned long long id;
  if (stream && despina_driver.cuStreamGetCtx(stream, &home) == 0 && despina_driver.cuCtxGetId(home, &id) == 0 &&
      id != function->context->id) {
    multiprocessors = despina_multiprocessors_of(home, multiprocessors);
  }
  return (int64_t)function->blocks_per_multiprocessor * multiprocessors;
}

/* The grid's rule: which blocks run the call's programs, and whether in clusters. `grid` gets the number of groups of
   fused programs along each axis. */
static int despina_plan_blocks(const despina_gpu_code* code, const despina_function* function, const despina_call* call,
                               int64_t grid[3], despina_launch_config* config) {
  static const despina_launch_attribute cooperative = {2, {1}}, clusters_of_two = {4, {2, 1, 1}};
  const int64_t asked[3] = {call->grid.x, call->grid.y, call->grid.z};
  if (asked[1] > 65535 || asked[2] > 65535)
    return despina_fail(DESPINA_NO_VARIANT, call->kernel, "on a GPU, a grid's last two sizes are at most 65535");
  for (int axis = 0; axis < 3; ++axis) {
    grid[axis] = (asked[axis] - 1) / code->programs_per_block[axis] + 1;
    config->blocks[axis] = (unsigned)grid[axis];
  }
  if (!code->is_cooperative && !code->is_persistent && !code->uses_multicast) return 0;

  const int64_t programs = grid[0] * grid[1] * grid[2];
  const int64_t resident = despina_resident_blocks(function, config->stream);
  if (code->is_persistent) {
    if (programs > INT32_MAX)
      return despina_fail(DESPINA_NO_VARIANT, call->kernel, "it can run at most 2^31 - 1 programs");
    const int64_t groups = code->group_axis < 0 ? 0 : grid[code->group_axis];
    const bool has_small_groups = programs < groups * code->least_group_size;
    const int64_t most = has_small_groups ? programs : resident * code->rounds;
    config->blocks[0] = (unsigned)(programs < most ? programs : most);
    config->blocks[1] = config->blocks[2] = 1;
  }
  const bool is_even = (code->cluster_axis < 0 ? grid[0] & grid[1] & grid[2] : grid[code->cluster_axis]) % 2 == 0;
  if (code->is_cooperative) {
    if (programs > resident) {
      return despina_fail(DESPINA_NO_VARIANT, call->kernel, "a cooperative launch has %lld programs, but only %lld fit",
                          (long long)programs, (long long)resident);
    }
    config->attributes = &cooperative;
  } else if (code->uses_multicast && is_even && config->blocks[0] == resident && resident > 1) {
    /* A grid that does not fill the GPU is not short of bandwidth. */
    config->blocks[0] -= config->blocks[0] % 2;
    config->attributes = &clusters_of_two;
  }
  config->attribute_count = config->attributes ? 1 : 0;
  return 0;
}

static int despina_enqueue(const despina_gpu_code* code, const despina_function* function, const despina_call* call) {
  enum { PROMOTE_TO_128_BYTES = 2 };
  static const uint32_t unit_strides[5] = {1, 1, 1, 1, 1};
  despina_launch_config config = {.threads = {(unsigned)code->threads, 1, 1},
                                  .shared_bytes = (unsigned)code->shared_bytes,
                                  .stream = call->device.stream};
  int64_t groups[3];
  DESPINA_TRY(despina_plan_blocks(code, function, call, groups, &config));

  /* The driver copies each parameter's own size, and the low bytes come first. */
  const void* parameters[DESPINA_MOST_PARAMETERS + 6 + DESPINA_MOST_MAPS];
  const void** next = parameters;
  for (int i = 0; i < code->parameter_count; ++i) *next++ = &call->values[i];
  if (code->programs_per_block[0] * code->programs_per_block[1] * code->programs_per_block[2] > 1) {
    *next++ = &call->grid.x;
    *next++ = &call->grid.y;
    *next++ = &call->grid.z;
  }
  for (int axis = 0; axis < 3 && code->is_persistent; ++axis) *next++ = &groups[axis];
  despina_tiling tilings[DESPINA_MOST_MAPS];
  _Alignas(128) char maps[DESPINA_MOST_MAPS][128];
  if (code->map_count > 0) code->describe_maps(call->values, tilings);
  for (int i = 0; i < code->map_count; ++i) {
    const despina_tiling* tiling = &tilings[i];
    /* An empty tensor may be at null, which the driver refuses. Nothing is read from it. */
    const uint64_t base = tiling->base < 0 ? function->anchor : despina_maximum(call->values[tiling->base], 16);
    if (despina_driver.cuTensorMapEncodeTiled(maps[i], tiling->type, tiling->rank, base, tiling->extents,
                                              tiling->strides, tiling->box, unit_strides, 0, tiling->swizzle,
                                              PROMOTE_TO_128_BYTES, 0) != 0)
      return DESPINA_NO_CODE;
    *next++ = maps[i];
  }
  return despina_driver.cuLaunchKernelEx(&config, function->handle, parameters, NULL);
}

static bool despina_runs_in(const despina_gpu_code* code, const despina_context* context) {
  const int later = context->architecture - code->architecture;
  return (later == 0 || (later > 0 && code->runs_on_later)) && code->shared_bytes <= context->shared_bytes;
}

static int despina_launch_in(const despina_context* context, const despina_variant* variants,
                             const despina_call* call) {
  const char* misfit = NULL;
  for (; variants->misfit; ++variants) {
    if (!variants->gpu || !despina_runs_in(variants->gpu, context) || !despina_fits(variants, call, &misfit)) continue;
    const despina_function* function;
    DESPINA_TRY(despina_find_function(variants->gpu, context, &function));
    if (function->blocks_per_multiprocessor == 0) continue;
    /* If the driver refuses its tensor maps, the code for an earlier chip may do. */
    const int status = despina_enqueue(variants->gpu, function, call);
    if (status != DESPINA_NO_CODE) return status;
  }
  if (misfit) return despina_fail(DESPINA_NO_VARIANT, call->kernel, "%s", misfit);
  return despina_fail(DESPINA_NO_CODE, call->kernel, "none of its code runs on this GPU, an sm_%d",
                      context->architecture);
}

/* Each is retained once, which also brings it back if the device has been reset. */
static int despina_enter_primary_context(int device, const despina_context** context) {
  static _Atomic(void*) retained[256];
  const bool is_listed = (size_t)device < sizeof retained / sizeof *retained;
  void* handle = is_listed ? retained[device] : NULL;
  if (handle && despina_driver.cuCtxSetCurrent(handle) == 0 && despina_find_context(handle, context) == 0) return 0;
  DESPINA_TRY(despina_driver.cuDevicePrimaryCtxRetain(&handle, device));
  if (is_listed) retained[device] = handle;
  DESPINA_TRY(despina_driver.cuCtxSetCurrent(handle));
  return despina_find_context(handle, context);
}

/* In the thread's own context if that is on the device, as a green one may be, and otherwise in the primary one. */
static int despina_launch_in_any_context(const despina_variant* variants, const despina_call* call) {
  enum { INVALID_CONTEXT = 201 };
  const int device = call->device.index;
  const despina_context* context = NULL;
  void* current;
  DESPINA_TRY(despina_driver.cuCtxGetCurrent(&current));
  int result = current ? despina_find_context(current, &context) : INVALID_CONTEXT;
  if (result == 0 && (device < 0 || device == context->device)) return despina_launch_in(context, variants, call);
  if (device < 0) return result;
  result = despina_enter_primary_context(device, &context);
  if (result == 0) result = despina_launch_in(context, variants, call);
  despina_driver.cuCtxSetCurrent(current);
  return result;
}

static int despina_launch_on_gpu(const despina_variant* variants, const despina_call* call) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, despina_open_driver);
  if (despina_driver.problem[0])
    return despina_fail(DESPINA_NO_CODE, call->kernel, "cannot use NVIDIA's driver: %s", despina_driver.problem);
  const int result = despina_launch_in_any_context(variants, call);
  if (result == DESPINA_OUT_OF_MEMORY) return despina_fail(result, call->kernel, "no memory is left");
  if (result <= 0) return result;
  const char* text = NULL;
  despina_driver.cuGetErrorString(result, &text);
  return despina_fail(result, call->kernel, "CUDA failed: %s (error %d)", text ? text : "unknown error", result);
}
