#include "runtime/selftest/cases.h"

#include "gpu/target.h"
#include "support/format.h"

namespace despina::selftest {
namespace {

using DType::BF16, DType::F16, DType::F32, DType::F8E4M3, DType::I32, DType::I8, DType::U8;

int32_t tilesOver(int64_t size, int64_t tile) { return static_cast<int32_t>((size - 1) / tile + 1); }

class CaseWriter {
 public:
  CaseWriter(Device device, Size size)
      : isGpu_(device.isGpu()),
        isTimed_(size == Size::ForTiming),
        multiprocessors_(isGpu_ ? propertiesOf(device).multiprocessors : 1),
        side_(isGpu_ ? 4096 : 1024) {}

  Case gelu() const {
    const int64_t n = isTimed_ ? 8192 * side_ : 50'003;
    return {"gelu", "gelu", {tilesOver(n, 1024)}, {{F32, n}, {F32, n}}, {n, 1024}, 4, 1e-5};
  }

  Case byRows(const char* what, DType type, double tolerance) const {
    const int32_t rows = isTimed_ ? 2 * side_ : 7;
    const int64_t width = isTimed_ ? 4096 : 3000;
    return {what, "by_rows", {rows}, {{type, rows * width}, {type, rows * width}}, {width, 4096, what}, 8, tolerance};
  }

  Case transpose() const {
    const int64_t m = isTimed_ ? 2 * side_ : 200;
    const int64_t n = isTimed_ ? 4096 : 136;
    return {"transpose", "transpose", {tilesOver(n, 64), tilesOver(m, 64)}, {{F32, m * n}, {F32, m * n}}, {m, n}};
  }

  /// A `isTall` one has more tiles than fit a GPU at once, so that a persistent block takes several.
  Case matmul(DType type, bool isTransposed, bool isTall = false) const {
    const int columns = isTall ? 256 : 128;
    const int depth = 128 / byteSize(type);
    const int64_t m = isTimed_ ? side_ : 128 * (isTall ? multiprocessors_ : 1) + 48;
    const int64_t n = isTimed_ ? side_ : columns + 16;
    const int64_t k = isTimed_ ? side_ : 4 * depth + 16;
    return {format("matmul {}{}", toString(type), isTransposed ? ", transposed" : ""),
            "matmul",
            {tilesOver(m, 128), tilesOver(n, columns)},
            {{type, m * k}, {type, k * n}, {isFloat(type) ? F32 : I32, m * n}},
            {m, n, k, isTransposed, columns, depth},
            isTall ? 8 : 4,
            0,
            2.0 * static_cast<double>(m * n * k)};
  }

  Case describedMatmul() const {
    const int64_t m = isTimed_ ? side_ : 200;
    return {"matmul fp16, descriptors",
            "described_matmul",
            {tilesOver(m, 128), tilesOver(m, 128)},
            {{F16, m * m}, {F16, m * m}, {F16, m * m}},
            {m, m, m},
            4,
            0,
            2.0 * static_cast<double>(m * m * m)};
  }

  Case scaledMatmul(const char* name, std::string_view operands, DType scales) const {
    const int64_t n = isTimed_ ? side_ : 128;
    const int64_t k = isTimed_ ? side_ : 384;
    const int run = scales == U8 ? 32 : 16;
    const Tensor operand = operands == "e2m1" ? Tensor{U8, n * k / 2, Contents::AnyBytes} : Tensor{F8E4M3, n * k};
    const Tensor scale{scales, n * k / run, Contents::PowersOfTwo};
    return {format("matmul {}", name),
            "scaled_matmul",
            {tilesOver(n, 128), tilesOver(n, 128)},
            {operand, operand, scale, scale, {F32, n * n}},
            {n, k, operands, run},
            8,
            0,
            2.0 * static_cast<double>(n * n * k)};
  }

  Case attention(DType type, int features, bool isCausal) const {
    const int32_t heads = isTimed_ ? side_ / 128 : 1;
    const int64_t length = isTimed_ ? side_ : 256;
    const Tensor each{type, heads * length * features};
    return {format("attention {}{}", toString(type), isCausal ? ", causal" : ""),
            "attention",
            {tilesOver(length, 128), heads},
            {each, each, each, each},
            {length, features, isCausal},
            8,
            type == BF16 ? 2e-2 : 3e-3,
            (isCausal ? 2.0 : 4.0) * static_cast<double>(each.size * length)};
  }

 private:
  bool isGpu_;
  bool isTimed_;
  int multiprocessors_;
  int32_t side_;
};

}  // namespace

std::vector<Case> casesFor(Device device, Size size) {
  const CaseWriter write(device, size);
  std::vector<Case> cases = {write.gelu(),
                             write.byRows("softmax", F16, 2e-3),
                             write.byRows("layer norm", BF16, 1e-2),
                             write.byRows("running sum", F32, 0),
                             write.transpose(),
                             write.matmul(F16, false, true),
                             write.matmul(BF16, true),
                             write.matmul(F32, false),
                             write.matmul(I8, true),
                             write.describedMatmul(),
                             write.attention(F16, 64, true),
                             write.attention(BF16, 128, false)};
  if (device.isHip()) {
    cases.push_back(write.matmul(DType::F8E4M3Fnuz, true));
  } else if (!device.isGpu() || gpu::TargetInfo::of(propertiesOf(device).architecture).hasFp8Conversions) {
    cases.insert(cases.end(), {write.matmul(F8E4M3, true), write.scaledMatmul("mxfp8", "e4m3", U8),
                               write.scaledMatmul("mxfp4", "e2m1", U8), write.scaledMatmul("nvfp4", "e2m1", F8E4M3)});
  }
  return cases;
}

}  // namespace despina::selftest
