#include "cpu/run/manifest.h"

#include <cstring>
#include <functional>
#include <type_traits>

namespace despina::cpu {
namespace {

/// Changes whenever the manifest or frame.h does.
constexpr std::string_view kFormat = "despina cpu 2\n";

[[noreturn]] void refuse() {
  throw Error("bad-object", "this is not a CPU kernel from this version of Despina, or it is damaged");
}

// Each structure's fields are listed once, for writing and for reading.
void fields(auto& io, SourceExcerpt& x) { io(x.file, x.line, x.column, x.length, x.text); }
void fields(auto& io, Diagnostic::Note& x) { io(x.message, x.where); }
void fields(auto& io, Diagnostic& x) { io(x.name, x.message, x.where, x.notes); }
void fields(auto& io, Grid& x) { io(x.x, x.y, x.z); }
void fields(auto& io, Manifest::Print& x) { io(x.text, x.type.dtype, x.type.shape, x.hex, x.operand); }
void fields(auto& io, Manifest::Math& x) { io(x.name, x.result, x.operands); }
void fields(auto& io, Manifest& x) {
  io(x.parameterCount, x.arenaBytes, x.programsPerBlock, x.mayWait, x.assertions, x.prints, x.maths);
}
void fields(auto& io, Package& x) { io(x.manifest, x.object); }

/// Walks a structure, handing the bytes of each number to `move`, which reads or overwrites them.
struct Walker {
  std::function<void(void*, size_t)> move;

  void operator()(auto&... values) { (visit(values), ...); }

  template <typename T>
  void visit(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      move(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      uint64_t size = value.size();
      visit(size);
      value.resize(size);
      if constexpr (std::is_scalar_v<typename T::value_type>) {
        if (size > 0) move(value.data(), size * sizeof value[0]);
      } else {
        for (auto& item : value) visit(item);
      }
    } else {
      fields(*this, value);
    }
  }
};

std::string checksum(std::string_view bytes) {
  std::string sum(sizeof(size_t), '\0');
  const size_t hash = std::hash<std::string_view>{}(bytes);
  std::memcpy(sum.data(), &hash, sum.size());
  return sum;
}

}  // namespace

std::string Package::toBytes() const {
  std::string body;
  Package copy = *this;
  Walker{[&](void* data, size_t size) { body.append(static_cast<const char*>(data), size); }}(copy);
  return std::string(kFormat) + checksum(body) + body;
}

Package Package::fromBytes(std::string_view bytes) {
  if (!bytes.starts_with(kFormat) || bytes.size() < kFormat.size() + sizeof(size_t)) refuse();
  std::string_view body = bytes.substr(kFormat.size() + sizeof(size_t));
  if (bytes.substr(kFormat.size(), sizeof(size_t)) != checksum(body)) refuse();
  Package package;
  Walker{[&](void* data, size_t size) {
    if (size > body.size()) refuse();
    body.remove_prefix(body.copy(static_cast<char*>(data), size));
  }}(package);
  return package;
}

}  // namespace despina::cpu
