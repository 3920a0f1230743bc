#include "frontend/file/library.h"

#include "frontend/file/effects.h"
#include "frontend/file/reader.h"

namespace despina::frontend::file {
namespace {

constexpr const char* kBuiltinsText = R"(
def map(function, *iterables):
    return (function(*items) for items in zip(*iterables))
)";

/// For plain releases such as "3.6.0". Any other fails, and so is left to Python.
constexpr const char* kVersionText = R"(
from dataclasses import dataclass

@dataclass(frozen=True)
class _Version:
    release: tuple
    major: int
    minor: int
    micro: int

    def _key(self):
        return self.release + (0,) * (8 - len(self.release))
    def __eq__(self, other):
        return isinstance(other, _Version) and self._key() == other._key()
    def __ne__(self, other):
        return not self == other
    def __lt__(self, other):
        return self._key() < other._key()
    def __le__(self, other):
        return self._key() <= other._key()
    def __gt__(self, other):
        return self._key() > other._key()
    def __ge__(self, other):
        return self._key() >= other._key()
    def __str__(self):
        raise NotImplementedError

def parse(version):
    release = tuple(int(part) for part in version.split("."))
    return _Version(release, *(release + (0, 0))[:3])

Version = parse
)";

/// `text.split`
class Splitter final : public Host {
 public:
  explicit Splitter(std::string text) : text_(std::move(text)) {}

  std::string describe() const override { return "the method `split`"; }
  bool isFixed() const override { return true; }

  std::optional<Answer> call(const std::vector<Constant>& arguments, const Keywords& keywords) const override {
    const auto* separator = arguments.size() == 1 ? std::get_if<std::string>(&arguments[0].value) : nullptr;
    if (!separator || separator->empty() || !keywords.empty()) return std::nullopt;
    Sequence parts{.kind = Sequence::Kind::List};
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + separator->size()) {
      end = text_.find(*separator, start);
      parts.items.push_back({text_.substr(start, end - start)});
    }
    return Answer{{std::move(parts)}};
  }

 private:
  std::string text_;
};

Scope& readLibraryModule(Project& project, const std::string& name, const char* text) {
  Scope& module = readModule(project, parseFile({format("<{}>", name), text}));
  module.isOfTheLibrary = true;
  return module;
}

}  // namespace

Scope& readBuiltins(Project& project) { return readLibraryModule(project, "builtins", kBuiltinsText); }

Scope& readPackaging(Project& project) {
  Scope& package = readLibraryModule(project, "packaging", "");
  bind(package, "version", {{borrow(readLibraryModule(project, "packaging.version", kVersionText))}});
  return package;
}

std::optional<Host::Answer> applyToText(std::string_view operation, const std::vector<Constant>& operands) {
  if (operation != "hasattr" && operation != "getattr") return std::nullopt;
  const auto* text = std::get_if<std::string>(&operands[0].value);
  if (!text || operands[1] != Constant{std::string("split")}) return std::nullopt;
  if (operation == "hasattr") return Host::Answer{{true}};
  return Host::Answer{{HostPointer(std::make_shared<Splitter>(*text))}};
}

}  // namespace despina::frontend::file
