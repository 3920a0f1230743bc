#include "gpu/thread/pack.h"

#include <algorithm>

namespace despina::gpu {
namespace {

/// Splits a 32-bit or 64-bit register in two.
Operands halves(Code& code, Operand whole) {
  const Kind kind = whole.kind == Kind::B64 ? Kind::B32 : Kind::B16;
  const Operands parts{code.fresh(kind), code.fresh(kind)};
  code.append({inst::Split{}, parts, {code.inRegister(whole)}});
  for (const int part : {0, 1}) code.origin(parts[part]) = {whole, part, 2};
  return parts;
}

/// Whether the registers are the parts, in order, of one register of that kind.
bool arePartsOfOne(Code& code, std::span<const Operand> parts, Kind kind) {
  for (int i = 0; i < parts.size(); ++i) {
    if (parts[i].isImmediate) return false;
    const Code::Origin& origin = code.origin(parts[i]);
    if (origin.part != i || origin.partCount != parts.size()) return false;
    if (origin.whole.kind != kind || origin.whole != code.origin(parts[0]).whole) return false;
  }
  return true;
}

Operand joinHalves(Code& code, Operand low, Operand high) {
  const Operands parts{low, high};
  const Kind kind = low.kind == Kind::B32 ? Kind::B64 : Kind::B32;
  if (arePartsOfOne(code, parts, kind)) return code.origin(low).whole;
  const Operand whole = code.fresh(kind);
  code.append({inst::Join{}, {whole}, code.inRegisters(parts)});
  return whole;
}

Operand permute(Code& code, Operand low, Operand high, int selector) {
  return code.apply(Alu::PermuteBytes, DType::U32, {low, high, imm(selector)});
}

/// Packs 8-bit or 16-bit integers.
Operand packSmall(Code& code, int bytes, Operands parts) {
  if (parts.size() == 1) return parts[0];
  if (parts.size() * bytes == 4 && arePartsOfOne(code, parts, Kind::B32)) {
    return code.origin(parts[0]).whole;
  }
  if (bytes == 2) return permute(code, parts[0], parts[1], 0x5410);
  const Operand low = permute(code, parts[0], parts[1], 0x40);
  if (parts.size() == 2) return low;
  return permute(code, low, permute(code, parts[2], parts.back(), 0x40), 0x5410);
}

Operand extractSmall(Code& code, DType type, Operand word, int part) {
  const int width = byteSize(type) * 8;
  const Operand field =
      code.apply(Alu::ExtractBits, isSigned(type) ? DType::I32 : DType::U32, {word, imm(part * width), imm(width)});
  if (type == DType::I1) return code.less(imm(0), field);
  code.origin(field) = {word, part, 4 / byteSize(type)};
  return field;
}

Operand shuffleWords(Code& code, Operand value, inst::Shuffle how, Operand lane) {
  if (value.isImmediate) return value;
  if (value.kind == Kind::B32) return code.compute(Kind::B32, how, {value, lane});
  const DType type = value.kind == Kind::B64 ? DType::U64 : value.kind == Kind::B16 ? DType::F16 : DType::I1;
  Operands words = pack(code, type, {&value, 1});
  for (Operand& word : words) word = shuffleWords(code, word, how, lane);
  return unpack(code, type, words, 1)[0];
}

}  // namespace

Operands pack(Code& code, DType type, std::span<const Operand> elements) {
  const int bytes = byteSize(type);
  Operands words;
  for (size_t i = 0; i < elements.size(); i += std::max(4 / bytes, 1)) {
    if (bytes == 8) {
      const Operands parts = halves(code, elements[i]);
      words.insert(words.end(), parts.begin(), parts.end());
    } else if (bytes == 4) {
      words.push_back(elements[i]);
    } else if (kindOf(type) == Kind::B16) {
      words.push_back(joinHalves(code, elements[i], elements[std::min(i + 1, elements.size() - 1)]));
    } else {
      const auto group = elements.subspan(i, std::min<size_t>(4 / bytes, elements.size() - i));
      Operands parts(group.begin(), group.end());
      for (Operand& part : parts) part = type == DType::I1 ? code.select(part, imm(1), imm(0)) : part;
      words.push_back(packSmall(code, bytes, std::move(parts)));
    }
  }
  return words;
}

Operands unpack(Code& code, DType type, std::span<const Operand> words, int count) {
  const int bytes = byteSize(type);
  Operands elements;
  while (elements.size() < count) {
    const size_t offset = elements.size() * bytes;
    const Operand word = words[offset / 4];
    if (bytes == 8) {
      elements.push_back(joinHalves(code, word, words[offset / 4 + 1]));
    } else if (bytes == 4) {
      elements.push_back(word);
    } else if (kindOf(type) == Kind::B16) {
      for (const Operand half : halves(code, word)) elements.push_back(half);
    } else {
      elements.push_back(extractSmall(code, type, word, static_cast<int>(offset % 4) / bytes));
    }
  }
  elements.resize(count);
  return elements;
}

Operands freshWords(Code& code, int bytes) {
  Operands words((bytes + 3) / 4);
  for (Operand& word : words) word = code.fresh(Kind::B32);
  return words;
}

Operands withAddress(Code& code, const Address& address, const Operands& values) {
  Operands inputs = code.inRegisters(values);
  inputs.insert(inputs.begin(), address.base);
  return inputs;
}

Operand shuffle(Code& code, Operand value, Operand lane) { return shuffleWords(code, value, {}, lane); }

Operand shuffleButterfly(Code& code, Operand value, int mask) {
  return shuffleWords(code, value, {.isButterfly = true}, imm(mask));
}

}  // namespace despina::gpu
