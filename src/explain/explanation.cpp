#include "explain/explanation.h"

#include <algorithm>
#include <array>
#include <map>

#include "support/format.h"

namespace despina::explain {
namespace {

Listing listingOf(const SourceFile& file) {
  Listing listing{file.path};
  for (size_t begin = 0; begin < file.text.size();) {
    const size_t end = std::min(file.text.find('\n', begin), file.text.size());
    std::string text = file.text.substr(begin, end - begin);
    text.erase(text.find_last_not_of(" \t\r") + 1);
    listing.lines.push_back({file.firstLine + static_cast<int>(listing.lines.size()), std::move(text)});
    begin = end + 1;
  }
  return listing;
}

void addOnce(Remarks& remarks, const Remark& remark) {
  const auto isSame = [&](const Remark& other) { return other.text == remark.text && other.advice == remark.advice; };
  if (std::none_of(remarks.begin(), remarks.end(), isSame)) remarks.push_back(remark);
}

std::string shareOf(double rate, double peak, std::string_view unit) {
  return peak <= 0 ? "" : format(", {:.0f}% of the device's {}", 100 * rate / peak, withPrefix(peak, unit));
}

}  // namespace

void annotate(const ir::Function& fn, const Remarks& remarks, Explanation& explanation) {
  std::map<const SourceFile*, size_t> positions;
  const auto listingAt = [&](ir::LocationId where) -> Listing& {
    const SourceFile& file = *fn.location(where).file;
    const auto [found, isNew] = positions.try_emplace(&file, explanation.listings.size());
    if (isNew) explanation.listings.push_back(listingOf(file));
    return explanation.listings[found->second];
  };
  fn.walk(ir::Function::body(), [&](ir::OpId id) {
    const ir::LocationId where = fn.op(id).location;
    if (where == ir::kNowhere || !positions.empty()) return;
    ir::LocationId outermost = where;
    while (fn.location(outermost).caller != ir::kNowhere) outermost = fn.location(outermost).caller;
    listingAt(outermost);
  });
  for (const Remark& remark : remarks) {
    if (remark.where == ir::kNowhere) {
      addOnce(explanation.resources, remark);
      continue;
    }
    const ir::Location& place = fn.location(remark.where);
    const int line = place.file->excerpt(place.range).line;
    addOnce(listingAt(remark.where).lines[line - place.file->firstLine].remarks, remark);
  }
}

std::string withPrefix(double number, std::string_view unit) {
  constexpr std::array<std::string_view, 9> kPrefixes = {"n", "µ", "m", "", "k", "M", "G", "T", "P"};
  size_t prefix = 3;
  for (; number >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) number /= 1000;
  for (; unit == "s" && number > 0 && number < 0.9995 && prefix > 0; --prefix) number *= 1000;
  return format("{:.3g} {}{}", number, kPrefixes[prefix], unit);
}

std::vector<std::string> summarize(const Run& run) {
  if (run.launches == 0) return {format("grid {}: the launch did not finish", run.grid)};
  std::vector<std::string> lines{format("grid {}: {}{}", run.grid, withPrefix(run.seconds, "s"),
                                        run.launches == 1 ? ", in its only launch, with cold caches"
                                                          : format(", the fastest of {} launches", run.launches))};
  if (run.tracedPrograms == 0) {
    lines.emplace_back("its programs could not be traced, so its work is unknown");
    return lines;
  }
  const double byteRate = run.bytes / run.seconds;
  const double operationRate = run.operations / run.seconds;
  lines.push_back(format("memory: {}, {}{}", withPrefix(run.bytes, "B"), withPrefix(byteRate, "B/s"),
                         shareOf(byteRate, run.roof.bytes, "B/s")));
  lines.push_back(format("arithmetic: {}, {}{}", withPrefix(run.operations, "FLOP"),
                         withPrefix(operationRate, "FLOP/s"), shareOf(operationRate, run.roof.operations, "FLOP/s")));
  if (run.roof.bytes > 0 && run.roof.operations > 0 && run.bytes > 0) {
    const double forMemory = run.bytes / run.roof.bytes;
    const double forArithmetic = run.operations / run.roof.operations;
    lines.push_back(format("at {:.3g} FLOP a byte the roof is {}, which allows {}", run.operations / run.bytes,
                           forMemory > forArithmetic ? "memory" : "arithmetic",
                           withPrefix(std::max(forMemory, forArithmetic), "s")));
  }
  if (run.tracedPrograms < run.programs) {
    lines.push_back(format("the work is estimated from {} of its {} programs, and only those are pictured",
                           run.tracedPrograms, run.programs));
  }
  return lines;
}

}  // namespace despina::explain
