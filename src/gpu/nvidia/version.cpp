#include "gpu/nvidia/version.h"

#include <algorithm>

namespace despina::gpu::nvidia {
namespace {

/// An instruction that starts with or holds `word`, and after that holds `qualifier`.
struct Feature {
  int version;
  std::string_view word;
  std::string_view qualifier;
};

/// From the release notes of the PTX manual.
constexpr Feature kFeatures[] = {
    {74, "::evict_"},
    {74, ".L2::"},
    {78, ".shared::"},
    {81, "atom.", ".v2."},
    {81, "atom.", ".v4."},
    {81, "atom.", ".v8."},
    {81, " red.", ".v"},
    {81, ".async.", "mbarrier::complete_tx::bytes.b"},
    {81, "red.async"},
    {81, "multimem."},
    {81, ".oob."},
    {81, ".satfinite", "f16."},
    {81, ".satfinite", "f16x2.f32"},
    {81, ".satfinite", "tf32."},
    {81, "%aggr_smem_size"},
    {82, ".mmio."},
    {82, "lop3.or"},
    {82, "lop3.and"},
    {82, "wgmma.mma_async.sp"},
    {83, ".b128"},
    {83, "tensormap.replace"},
    {83, "tensormap.cp_fenceproxy"},
    {83, "fence.proxy.tensormap"},
    {83, ".param::"},
    {84, ".sys", ".b128"},
    {84, "wgmma.", ".s8.u8"},
    {84, "wgmma.", ".u8.s8"},
    {84, " mma.", ".e4m3"},
    {84, " mma.", ".e5m2"},
    {85, "::ordered_metadata"},
    {86, "fence.acquire"},
    {86, "fence.release"},
    {86, "cp.async.bulk", ".shared::cta.global"},
    {86, "st.bulk"},
    {87, "tcgen05.mma", "::mxf4nvf4"},
    {87, "cvt.rs."},
};

bool uses(std::string_view code, const Feature& feature) {
  for (size_t at = code.find(feature.word); at != std::string_view::npos; at = code.find(feature.word, at + 1)) {
    const std::string_view opcode = code.substr(at, code.find_first_of(" \t\n;", at + 1) - at);
    if (opcode.find(feature.qualifier) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

int ptxVersionFor(std::string_view code, const TargetInfo& target) {
  // Every driver takes 8.0. If inline PTX needs more than the table shows, the assembler raises the version.
  int version = code.find("// inline PTX") == std::string_view::npos ? 0 : 80;
  for (const Feature& feature : kFeatures) {
    if (feature.version > std::max(version, target.ptxVersion) && uses(code, feature)) version = feature.version;
  }
  // Conversions of fp8 came to sm_89 later than to sm_90.
  const bool convertsFp8 = uses(code, {.word = "e4m3x2"}) || uses(code, {.word = "e5m2x2"});
  return convertsFp8 && target.ptxTarget == "sm_89" ? std::max(version, 81) : version;
}

}  // namespace despina::gpu::nvidia
