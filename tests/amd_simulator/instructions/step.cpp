#include "instructions/step.h"

namespace amdsim {
namespace {

struct Buffer {
  Lanes low, high;

  /// The word with the sign and the exponent.
  Lanes& top(Format format) { return format.bits == 64 ? high : low; }
};

enum class Direction : uint8_t { In, Out };

bool flushes(const Wave& wave, Format format, Direction direction) {
  const int field = format.bits == 32 ? mode_bits::kDenormals32 : mode_bits::kDenormals16And64;
  return format.isFloat && bitField(wave.mode, field + static_cast<int>(direction), 1) == 0;
}

u32 signBit(Format format) { return format.bits == 16 ? 0x8000 : 0x8000'0000; }

void flushDenormals(Lanes& low, Lanes& high, Format format) {
  const u32 exponent = format.bits == 16 ? 0x7c00 : format.bits == 32 ? 0x7f80'0000 : 0x7ff0'0000;
  Lanes& top = format.bits == 64 ? high : low;
  for (int lane = 0; lane < kLanes; ++lane) {
    if ((top[lane] & exponent) != 0) continue;
    top[lane] &= signBit(format);
    if (format.bits == 64) low[lane] = 0;
  }
}

void copyIn(const Wave& wave, const Source& source, Buffer& buffer) {
  const Operand& operand = source.operand;
  if (operand.isVector()) {
    buffer.low = wave.vectors[operand.first];
    if (source.format.bits == 64) buffer.high = wave.vectors[operand.first + 1];
    return;
  }
  const u64 value = wave.read(operand, source.widensHalf ? kFormat<f16> : source.format);
  if (source.format.bits == 1) {
    for (int lane = 0; lane < kLanes; ++lane) buffer.low[lane] = hasLane(value, lane);
    return;
  }
  buffer.low.fill(value);
  if (source.format.bits == 64) buffer.high.fill(value >> 32);
}

void modify(const Wave& wave, const Source& source, Buffer& buffer) {
  const auto& [operand, format, part, widensHalf] = source;
  if (part.count < 32) {
    const int above = 32 - part.first - part.count, spare = 32 - part.count;
    for (u32& bits : buffer.low) {
      bits = operand.extendsSign ? static_cast<i32>(bits << above) >> spare : bits << above >> spare;
    }
  }
  if (widensHalf) {
    for (u32& bits : buffer.low) bits = toBits<f32>(decodeHalf(bits));
  }
  if (operand.takesAbsolute || operand.negates) {
    const u32 cleared = operand.takesAbsolute ? signBit(format) : 0, flipped = operand.negates ? signBit(format) : 0;
    for (u32& bits : buffer.top(format)) bits = (bits & ~cleared) ^ flipped;
  }
  if (flushes(wave, format, Direction::In)) flushDenormals(buffer.low, buffer.high, format);
}

bool isUnmodified(const Wave& wave, const Source& source) {
  return source.part.count == 32 && !source.operand.negates && !source.operand.takesAbsolute &&
         !flushes(wave, source.format, Direction::In);
}

/// Returns the lanes that stay enabled.
u64 moveAcrossLanes(const LaneMap& map, u64 active, Format format, Buffer& buffer) {
  const Buffer before = buffer;
  u64 enabled = active & map.enabled;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int from = map.from[lane];
    const bool isValid = from >= 0 && hasLane(active, from);
    buffer.low[lane] = isValid ? before.low[from] : 0;
    if (format.bits == 64) buffer.high[lane] = isValid ? before.high[from] : 0;
    if (!isValid && !map.readsZero) enabled &= ~(u64{1} << lane);
  }
  return enabled;
}

template <typename T>
void scaleAndClamp(const Step& step, const Wave& wave, Results& results) {
  // Hardware ignores `omod` in IEEE mode, and while it keeps denormals.
  const bool scales = bitField(wave.mode, mode_bits::kIeee, 1) == 0 && flushes(wave, step.format, Direction::Out);
  const bool clampsNaN = bitField(wave.mode, mode_bits::kDx10Clamp, 1) != 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    double value = Lanewise<T()>::template load<T>({results.low.data(), results.high.data()}, lane);
    if (scales) value *= step.scale;
    if (step.clamps && (clampsNaN || !std::isnan(value))) value = value > 0 ? std::min(value, 1.0) : 0;
    Lanewise<T()>::template store<T>(results, lane, value);
  }
}

u64 maskOf(const Lanes& values, u32 accepted) {
  u64 mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= u64{(values[lane] & accepted) != 0} << lane;
  return mask;
}

}  // namespace

u64 Step::compute(const Wave& wave, Results& results) const {
  u64 lanes = wave.exec();
  Buffer buffers[4];
  Words words[4];
  for (size_t index = 0; index < sources.size(); ++index) {
    const Source& source = sources[index];
    const bool crossesLanes = index == 0 && laneMap;
    if (source.operand.isVector() && !crossesLanes && isUnmodified(wave, source)) {
      const Lanes* first = &wave.vectors[source.operand.first];
      words[index] = {first->data(), first[source.operand.count - 1].data()};
      continue;
    }
    copyIn(wave, source, buffers[index]);
    if (crossesLanes) lanes = moveAcrossLanes(*laneMap, lanes, source.format, buffers[index]);
    modify(wave, source, buffers[index]);
    words[index] = {buffers[index].low.data(), buffers[index].high.data()};
  }

  const int direction = format.bits == 32 ? mode_bits::kRounding32 : mode_bits::kRounding16And64;
  const RoundingScope rounding(format.isFloat ? bitField(wave.mode, direction, 2) : 0,
                               hasLane(wave.mode, mode_bits::kHalfOverflow));
  isInIeeeMode = hasLane(wave.mode, mode_bits::kIeee);
  loop(words, results);
  if (narrowsToHalf) {
    for (u32& bits : results.low) bits = encodeHalf(fromBits<f32>(bits));
  }
  if (clamps || scale != 1) {
    (format.bits == 16   ? scaleAndClamp<f16>
     : format.bits == 32 ? scaleAndClamp<f32>
                         : scaleAndClamp<f64>)(*this, wave, results);
  }
  if (flushes(wave, format, Direction::Out)) flushDenormals(results.low, results.high, format);
  return lanes;
}

void Step::write(Wave& wave, Results& results, u64 lanes) const {
  if (!flags.isOff()) {
    const u64 mask = lanes & (accepted ? maskOf(results.low, *accepted) : maskOf(results.flags, 1));
    wave.write(flags, mask);
    if (writesExec) wave.setPair(kExec, mask);
  }
  if (destination.isOff()) return;
  if (part.count < 32) {
    const Lanes& before = wave.vectors[destination.first];
    const int spare = 32 - part.count;
    const u32 kept = rest == Rest::Kept ? ~(~0U >> spare << part.first) : 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const u32 top = results.low[lane] << spare;
      const u32 bits = rest == Rest::SignExtended ? static_cast<i32>(top) >> spare : top >> spare;
      results.low[lane] = bits << part.first | (before[lane] & kept);
    }
  }
  wave.writeLanes(destination.first, results.low, lanes);
  if (format.bits == 64) wave.writeLanes(destination.first + 1, results.high, lanes);
}

}  // namespace amdsim
