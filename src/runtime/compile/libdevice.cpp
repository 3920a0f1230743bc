#include "runtime/compile/libdevice.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <map>
#include <vector>

#include "despina/cache.h"
#include "despina/error.h"
#include "runtime/environment.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// NVRTC declares CUDA's math functions by itself, overloaded for float and double. These are the ones that the
/// language spells differently, or overloads where CUDA does not.
constexpr std::string_view kPreamble = R"(
#define DEVICE static __device__ __forceinline__
#define BY_WIDTH(name, parameters, ...) \
  DEVICE float name parameters(float) { return ::name##f(__VA_ARGS__); } \
  DEVICE double name parameters(double) { return ::name(__VA_ARGS__); }
#define TWO(T) (T a, T b)
#define THREE(T) (T a, T b, T c)
#define FOUR(T) (T a, T b, T c, T d)
#define ROUNDED(mode) \
  DEVICE float add##mode(float a, float b) { return __fadd##mode(a, b); } \
  DEVICE float sub##mode(float a, float b) { return __fsub##mode(a, b); } \
  DEVICE float mul##mode(float a, float b) { return __fmul##mode(a, b); } \
  DEVICE float div##mode(float a, float b) { return __fdiv##mode(a, b); } \
  DEVICE float fma##mode(float a, float b, float c) { return __fmaf##mode(a, b, c); } \
  DEVICE float rcp##mode(float a) { return __frcp##mode(a); } \
  DEVICE float sqrt##mode(float a) { return __fsqrt##mode(a); } \
  DEVICE double add##mode(double a, double b) { return __dadd##mode(a, b); } \
  DEVICE double sub##mode(double a, double b) { return __dsub##mode(a, b); } \
  DEVICE double mul##mode(double a, double b) { return __dmul##mode(a, b); } \
  DEVICE double div##mode(double a, double b) { return __ddiv##mode(a, b); } \
  DEVICE double fma##mode(double a, double b, double c) { return __fma##mode(a, b, c); } \
  DEVICE double rcp##mode(double a) { return __drcp##mode(a); } \
  DEVICE double sqrt##mode(double a) { return __dsqrt##mode(a); }
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
namespace language {
ROUNDED(_rz) ROUNDED(_rd) ROUNDED(_ru)
BY_WIDTH(rhypot, TWO, a, b)
BY_WIDTH(norm3d, THREE, a, b, c) BY_WIDTH(rnorm3d, THREE, a, b, c)
BY_WIDTH(norm4d, FOUR, a, b, c, d) BY_WIDTH(rnorm4d, FOUR, a, b, c, d)
DEVICE float rsqrt_rn(float a) { return __frsqrt_rn(a); }
template <class T> DEVICE T rcp(T a) { return 1 / a; }
template <class T> DEVICE T powi(T a, int b) { return pow(a, b); }
template <class T> DEVICE T saturate(T a) { return fmin(fmax(a, T(0)), T(1)); }
template <class T> DEVICE bool finite(T a) { return isfinite(a); }
template <class T> DEVICE bool signbit(T a) { return ::signbit(a) != 0; }
template <class T> DEVICE int popc(T a) { return sizeof a == 4 ? __popc(a) : __popcll(a); }
template <class T> DEVICE int clz(T a) { return sizeof a == 4 ? __clz(a) : __clzll(a); }
template <class T> DEVICE int ffs(T a) { return sizeof a == 4 ? __ffs(a) : __ffsll(a); }
template <class T> DEVICE T brev(T a) { return sizeof a == 4 ? __brev(a) : __brevll(a); }
DEVICE double rcp64h(double a) { return 1 / a; }
DEVICE int mulhi(int a, int b) { return __mulhi(a, b); }
DEVICE u32 mulhi(u32 a, u32 b) { return __umulhi(a, b); }
DEVICE i64 mulhi(i64 a, i64 b) { return __mul64hi(a, b); }
DEVICE u64 mulhi(u64 a, u64 b) { return __umul64hi(a, b); }
DEVICE int mul24(int a, int b) { return (u32)(a << 8 >> 8) * (b << 8 >> 8); }
DEVICE u32 mul24(u32 a, u32 b) { return (a & 0xffffff) * (b & 0xffffff); }
template <class T> DEVICE u32 sad(T a, T b, u32 c) { return (a < b ? (u32)b - a : (u32)a - b) + c; }
template <class T> DEVICE T hadd(T a, T b) { return ((i64)a + b) >> 1; }
template <class T> DEVICE T rhadd(T a, T b) { return ((i64)a + b + 1) >> 1; }
)";

std::string_view spell(DType type) {
  static const std::map<DType, std::string_view> kNames = {{DType::I32, "int"},   {DType::U32, "u32"},
                                                           {DType::I64, "i64"},   {DType::U64, "u64"},
                                                           {DType::F32, "float"}, {DType::F64, "double"}};
  DESPINA_CHECK(kNames.contains(type));
  return kNames.at(type);
}

/// Conversions, such as float2int_rz, are intrinsics.
std::string calleeOf(const std::string& name) {
  const bool converts =
      name.find('2') != std::string::npos && (name.find("_r") != std::string::npos || name.size() > 8);
  return converts || name == "byte_perm" ? "__" + name : name;
}

std::string sourceFor(const std::vector<gpu::ExternalFunction>& functions) {
  std::string source(kPreamble);
  for (const gpu::ExternalFunction& function : functions) {
    std::vector<std::string> parameters;
    std::vector<std::string> names;
    for (const DType type : function.operands) {
      names.push_back(format("x{}", names.size()));
      parameters.push_back(format("{} {}", spell(type), names.back()));
    }
    source += format("extern \"C\" __device__ {} {}({}) {{ return {}({}); }}\n", spell(function.result),
                     function.symbol, join(parameters, ", "), calleeOf(function.name), join(names, ", "));
  }
  return source + "}\n";
}

/// Looks where the loader does, which finds a copy that PyTorch has loaded, then in NVIDIA's wheels and in the toolkit.
void* openNvrtc() {
  const std::string wheels = packagesFolder() + "nvidia/";
  for (const int mode : {RTLD_LAZY | RTLD_NOLOAD, RTLD_LAZY}) {
    for (const std::string& folder :
         {std::string(), wheels + "cu13/lib/", wheels + "cuda_nvrtc/lib/", toolkitFolder() + "lib64/"}) {
      for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
        if (void* library = dlopen((folder + name).c_str(), mode)) return library;
      }
    }
  }
  return nullptr;
}

class Nvrtc {
 public:
  Nvrtc(void* library, const std::string& source) : library_(library) {
    loadBuiltins();
    call("nvrtcCreateProgram", &program_, source.c_str(), "libdevice.cu", 0, nullptr, nullptr);
  }
  ~Nvrtc() { call("nvrtcDestroyProgram", &program_); }
  Nvrtc(const Nvrtc&) = delete;
  Nvrtc& operator=(const Nvrtc&) = delete;

  std::string compile() {
    // PTX for the oldest target suits all the later ones.
    const char* options[] = {"--gpu-architecture=compute_75", "--relocatable-device-code=true"};
    if (call("nvrtcCompileProgram", program_, static_cast<int>(std::size(options)), &options[0]) != 0) {
      throw Error("unsupported-libdevice",
                  "NVRTC cannot supply a function of libdevice:\n" + fetch("nvrtcGetProgramLog"));
    }
    return fetch("nvrtcGetPTX");
  }

 private:
  template <typename... Arguments>
  int call(const std::string& name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name.c_str()));
    return function == nullptr ? -1 : function(arguments...);
  }

  /// NVRTC opens a second library by its bare name, which the loader does not find in a wheel unless it is open
  /// already.
  void loadBuiltins() const {
    int major = 0;
    int minor = 0;
    char folder[PATH_MAX];
    if (call("nvrtcVersion", &major, &minor) != 0 || dlinfo(library_, RTLD_DI_ORIGIN, folder) != 0) return;
    dlopen(format("{}/libnvrtc-builtins.so.{}.{}", &folder[0], major, minor).c_str(), RTLD_LAZY);
  }

  std::string fetch(const std::string& getter) const {
    size_t size = 1;
    call(getter + "Size", program_, &size);
    std::string text(size, '\0');
    call(getter, program_, text.data());
    text.pop_back();
    return text;
  }

  void* library_;
  void* program_ = nullptr;
};

std::string definitionsOf(const std::vector<gpu::ExternalFunction>& functions) {
  const std::string source = sourceFor(functions);
  if (std::optional<std::string> stored = cache::load(source)) return std::move(*stored);
  void* library = openNvrtc();
  if (library == nullptr) {
    throw Error("no-nvrtc", format("on a GPU, libdevice.{} comes from NVRTC, which is not installed: "
                                   "pip install nvidia-cuda-nvrtc",
                                   functions[0].name));
  }
  std::string ptx = Nvrtc(library, source).compile();
  ptx.erase(0, ptx.find('\n', ptx.find(".address_size")));
  for (size_t at = 0; (at = ptx.find(".visible ", at)) != std::string::npos;) ptx.erase(at, 9);
  cache::store(source, ptx);
  return ptx;
}

}  // namespace

// One module, not two linked ones, so that the assembler sees the callees and need not save registers for a full ABI.
std::string withLibdevice(const gpu::Program& program) {
  std::string ptx = program.text;
  if (program.externals.empty()) return ptx;
  for (const gpu::ExternalFunction& function : program.externals) {
    const size_t start = ptx.rfind(".extern .func", ptx.find(function.symbol + "("));
    DESPINA_CHECK(start != std::string::npos);
    ptx.erase(start, ptx.find(';', start) + 1 - start);
  }
  return ptx.insert(ptx.find('\n', ptx.find(".address_size")), definitionsOf(program.externals));
}

}  // namespace despina::runtime
