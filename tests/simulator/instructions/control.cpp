// Branches, calls, and the two functions that the driver supplies.

#include <cstdio>
#include <cstring>

#include "fault.h"
#include "warp.h"

namespace sim {
namespace {

using Role = Symbol::Role;

Action branch(Decoder& d) {
  d.take("uni");
  const Symbol* label = d.find(d.operand(0).name);
  if (label == nullptr || label->role != Role::Label) fail("undefined label");
  return [target = label->value](Warp& warp, Mask active) { warp.jump(active, target); };
}

Action leave(Decoder& d) {
  d.take("uni");
  const Function& function = *d.statement().function;
  if (function.isKernel || d.opcode() == "exit") return [](Warp& warp, Mask active) { warp.exit(active); };
  return [slot = function.returnAddress](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) warp.jump(Mask{1} << lane, warp[slot][lane]);
  };
}

/// Where a lane keeps a register or a call parameter.
void* storageOf(Warp& warp, const Symbol& symbol, int lane) {
  if (symbol.role == Role::Register) return &warp[symbol.value][lane];
  return &warp.threads[lane].local[symbol.value];
}

uint64_t valueOf(Warp& warp, const Symbol& symbol, int lane) {
  uint64_t value = 0;
  std::memcpy(&value, storageOf(warp, symbol, lane), symbol.role == Role::Register ? 8 : std::min(symbol.size, 8U));
  return value;
}

template <typename T>
T readGeneric(Warp& warp, uint64_t address, int lane) {
  T value;
  std::memcpy(&value, warp.read(locateGeneric(address), sizeof value, lane), sizeof value);
  return value;
}

std::string readString(Warp& warp, uint64_t address, int lane) {
  std::string text;
  while (const char c = readGeneric<char>(warp, address + text.size(), lane)) text += c;
  return text;
}

/// Formats one `%...` of vprintf, whose arguments lie at their natural alignment from `cursor` on.
std::string formatArgument(Warp& warp, const std::string& specifier, uint64_t& cursor, int lane) {
  const char kind = specifier.back();
  if (kind == '%') return "%";
  const bool real = std::strchr("aAeEfFgG", kind) != nullptr;
  const bool wide = real || kind == 's' || kind == 'p' || specifier.find('l') != std::string::npos;
  const uint64_t size = wide ? 8 : 4;
  const uint64_t address = (cursor + size - 1) / size * size;
  cursor = address + size;
  if (!wide) return printed(specifier.c_str(), readGeneric<uint32_t>(warp, address, lane));
  if (real) return printed(specifier.c_str(), readGeneric<double>(warp, address, lane));
  const auto word = readGeneric<uint64_t>(warp, address, lane);
  if (kind == 's') return printed(specifier.c_str(), readString(warp, word, lane).c_str());
  return printed(specifier.c_str(), word);
}

void print(Warp& warp, const std::vector<Symbol>& arguments, int lane) {
  const std::string pattern = readString(warp, valueOf(warp, arguments.at(0), lane), lane);
  uint64_t cursor = valueOf(warp, arguments.at(1), lane);
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%') {
      text += pattern[i];
      continue;
    }
    const size_t end = pattern.find_first_of("%cdiouxXaAeEfFgGsp", i + 1);
    if (end == std::string::npos) fail("vprintf's format ends in the middle of a conversion");
    text += formatArgument(warp, pattern.substr(i, end + 1 - i), cursor, lane);
    i = end;
  }
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

[[noreturn]] void failAssertion(Warp& warp, const std::vector<Symbol>& arguments, int lane) {
  const auto text = [&](int index) { return readString(warp, valueOf(warp, arguments.at(index), lane), lane); };
  const auto line = static_cast<uint32_t>(valueOf(warp, arguments.at(2), lane));
  throw Fault(printed("%s:%u: %s: Assertion `%s` failed.", text(1).c_str(), line, text(3).c_str(), text(0).c_str()),
              Status::Assert);
}

/// `call (results), name, (arguments)`, where either list may be missing.
struct Call {
  std::string_view name;
  const Function* callee = nullptr;
  std::vector<Symbol> results;
  std::vector<Symbol> arguments;
};

Call takeCall(Decoder& d) {
  d.take("uni");
  Call call;
  for (const Operand& operand : d.statement().operands) {
    if (operand.form == Operand::Form::Name) call.name = operand.name;
    for (const Operand& item : operand.items) {
      const Symbol* symbol = d.find(item.name);
      (call.name.empty() ? call.results : call.arguments)
          .push_back(symbol != nullptr ? *symbol : Symbol{Role::Register, d.source(item)});
    }
  }
  const auto found = d.syntax().functions.find(call.name);
  if (found != d.syntax().functions.end()) call.callee = &found->second;
  return call;
}

Action call(Decoder& d) {
  const Call call = takeCall(d);
  if (call.callee == nullptr) {
    if (call.name != "vprintf" && call.name != "__assertfail") fail("call of an undefined function");
    return [call](Warp& warp, Mask active) {
      for (const int lane : Lanes{active}) (call.name == "vprintf" ? print : failAssertion)(warp, call.arguments, lane);
    };
  }
  if (call.arguments.size() != call.callee->parameters.size()) fail("wrong number of arguments");
  return [call](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      warp[call.callee->returnAddress][lane] = warp.nextInstruction();
      for (size_t i = 0; i < call.arguments.size(); ++i) {
        const Symbol& parameter = call.callee->parameters[i];
        std::memcpy(storageOf(warp, parameter, lane), storageOf(warp, call.arguments[i], lane), parameter.size);
      }
    }
    warp.jump(active, call.callee->entry);
  };
}

Action resume(Decoder& d) {
  return [call = takeCall(d)](Warp& warp, Mask active) {
    if (call.callee == nullptr || call.results.empty()) return;
    const Symbol& result = call.callee->results.at(0);
    for (const int lane : Lanes{active}) {
      std::memcpy(storageOf(warp, call.results[0], lane), storageOf(warp, result, lane), result.size);
    }
  };
}

Action trap(Decoder&) {
  return [](Warp&, Mask) { fail("trap"); };
}

Action pause(Decoder& d) {
  d.ignore({"u32", "wait", "launch_dependents"});
  return [](Warp& warp, Mask) { warp.yield(); };
}

}  // namespace

DecoderTable controlInstructions() {
  return {{"bra", branch}, {"ret", leave},  {"exit", leave},      {"call", call},           {"resume", resume},
          {"trap", trap},  {"brkpt", trap}, {"nanosleep", pause}, {"griddepcontrol", pause}};
}

}  // namespace sim
