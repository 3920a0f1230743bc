#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "despina/error.h"

namespace despina {

/// Byte offsets into a source text, the end excluded.
struct SourceRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

/// UTF-8 source text: a whole file, or the part of one that starts at `firstLine`.
struct SourceFile {
  std::string path;
  std::string text;
  int firstLine = 1;

  /// Columns count characters, not bytes. A range over several lines is cut at the end of its first.
  SourceExcerpt excerpt(SourceRange range) const;
};

/// For finding many places, since each `excerpt` reads its file from the start. The files must outlive this.
class LineIndex {
 public:
  struct Position {
    int line;
    int column;
  };

  Position positionOf(const SourceFile& file, SourceRange range);

 private:
  std::map<const SourceFile*, std::vector<size_t>> lineStarts_;
};

}  // namespace despina
