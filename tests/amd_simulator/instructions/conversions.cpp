// The vector ALU's conversions.

#include "instructions/operation.h"

namespace amdsim {
namespace {

template <typename T>
T truncated(double value) {
  return std::isnan(value) ? 0
                           : std::clamp<double>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

u32 halfTowardZero(double value) {
  const u32 nearest = encodeHalf(value);
  return std::fabs(decodeHalf(nearest)) > std::fabs(value) ? nearest - 1 : nearest;
}

u32 packed(u16 low, u16 high) { return low | u32{high} << 16; }

template <typename Integer, typename Float>
void addBothWays(Operations& operations, const char* toInteger, const char* toFloat) {
  operations.add<Integer(Float)>(toInteger, [](double a) { return truncated<Integer>(a); });
  operations.add<Float(Integer)>(toFloat, kIdentity);
}

template <Float8 kKind>
void addFloat8(Operations& ops, const std::string& name) {
  ops.add<f32(u32)>("v_cvt_f32_" + name, [](u32 a) { return decodeFloat8(a, kKind); });
  ops.add<u64(u32)>("v_cvt_pk_f32_" + name, [](u32 a) {
    return toBits<f32>(decodeFloat8(a, kKind)) | toBits<f32>(decodeFloat8(a >> 8, kKind)) << 32;
  });
  ops.add<u16(f32, f32)>("v_cvt_pk_" + name + "_f32",
                         [](f32 a, f32 b) { return encodeFloat8(a, kKind) | encodeFloat8(b, kKind) << 8; });
}

}  // namespace

void addConversions(Operations& ops) {
  addBothWays<i32, f32>(ops, "v_cvt_i32_f32", "v_cvt_f32_i32");
  addBothWays<u32, f32>(ops, "v_cvt_u32_f32", "v_cvt_f32_u32");
  addBothWays<i32, f64>(ops, "v_cvt_i32_f64", "v_cvt_f64_i32");
  addBothWays<u32, f64>(ops, "v_cvt_u32_f64", "v_cvt_f64_u32");
  addBothWays<i16, f16>(ops, "v_cvt_i16_f16", "v_cvt_f16_i16");
  addBothWays<u16, f16>(ops, "v_cvt_u16_f16", "v_cvt_f16_u16");
  ops.add<f16(f32)>("v_cvt_f16_f32", kIdentity);
  ops.add<f32(f16)>("v_cvt_f32_f16", kIdentity);
  ops.add<f32(f64)>("v_cvt_f32_f64", kIdentity);
  ops.add<f64(f32)>("v_cvt_f64_f32", kIdentity);
  ops.add<i32(f32)>("v_cvt_flr_i32_f32", [](double a) { return truncated<i32>(std::floor(a)); });
  ops.add<i32(f32)>("v_cvt_rpi_i32_f32", [](double a) { return truncated<i32>(std::floor(a + 0.5)); });
  ops.add<f32(u32)>("v_cvt_f32_ubyte0", [](u32 a) { return bitField(a, 0, 8); });
  ops.add<f32(u32)>("v_cvt_f32_ubyte1", [](u32 a) { return bitField(a, 8, 8); });
  ops.add<f32(u32)>("v_cvt_f32_ubyte2", [](u32 a) { return bitField(a, 16, 8); });
  ops.add<f32(u32)>("v_cvt_f32_ubyte3", [](u32 a) { return bitField(a, 24, 8); });
  ops.add<u32(f32, f32)>("v_cvt_pkrtz_f16_f32",
                         [](f32 a, f32 b) { return packed(halfTowardZero(a), halfTowardZero(b)); });
  ops.add<u32(u32, u32)>("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return packed(saturated<u16>(a), saturated<u16>(b)); });
  ops.add<u32(i32, i32)>("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return packed(saturated<i16>(a), saturated<i16>(b)); });
  ops.add<u32(HalfBits, HalfBits)>("v_pack_b32_f16", [](auto a, auto b) { return packed(u16(a), u16(b)); });
  ops.add<u16(u32)>("v_sat_pk_u8_i16",
                    [](u32 a) { return saturated<uint8_t>(i16(a)) | saturated<uint8_t>(i16(a >> 16)) << 8; });
  addFloat8<Float8::E4M3>(ops, "fp8");
  addFloat8<Float8::E5M2>(ops, "bf8");
}

}  // namespace amdsim
