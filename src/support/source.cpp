#include "support/source.h"

#include <algorithm>
#include <string_view>

namespace despina {
namespace {

int countCharacters(std::string_view utf8) {
  return static_cast<int>(std::count_if(utf8.begin(), utf8.end(), [](char byte) { return (byte & 0xC0) != 0x80; }));
}

}  // namespace

SourceExcerpt SourceFile::excerpt(SourceRange range) const {
  const std::string_view all = text;
  const size_t begin = std::min<size_t>(range.begin, all.size());
  const std::string_view before = all.substr(0, begin);
  const size_t lineBegin = before.rfind('\n') + 1;  // npos wraps to 0
  const size_t lineEnd = std::min(all.find_first_of("\r\n", begin), all.size());
  return {.file = path,
          .line = firstLine + static_cast<int>(std::count(before.begin(), before.end(), '\n')),
          .column = 1 + countCharacters(before.substr(lineBegin)),
          .length = countCharacters(all.substr(begin, std::clamp<size_t>(range.end, begin, lineEnd) - begin)),
          .text = std::string(all.substr(lineBegin, lineEnd - lineBegin))};
}

LineIndex::Position LineIndex::positionOf(const SourceFile& file, SourceRange range) {
  const std::string_view text = file.text;
  std::vector<size_t>& starts = lineStarts_[&file];
  if (starts.empty()) {
    starts.push_back(0);
    for (size_t end = 0; (end = text.find('\n', end)) != std::string_view::npos;) starts.push_back(++end);
  }
  const size_t begin = std::min<size_t>(range.begin, text.size());
  const auto start = std::ranges::upper_bound(starts, begin) - 1;
  return {.line = file.firstLine + static_cast<int>(start - starts.begin()),
          .column = 1 + countCharacters(text.substr(*start, begin - *start))};
}

}  // namespace despina
