#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"

// What Despina has to say about one compiled kernel, before it is laid out as text or as a page.

namespace despina::explain {

struct Remark {
  /// Nowhere, for a remark about the whole kernel.
  ir::LocationId where = ir::kNowhere;
  std::string text;
  /// Empty, unless a fast path was missed: then why, and what to change.
  std::string advice;

  bool isMiss() const { return !advice.empty(); }
};

using Remarks = std::vector<Remark>;

/// The source of one function.
struct Listing {
  struct Line {
    int number = 0;
    std::string text;
    Remarks remarks;
  };

  std::string path;
  std::vector<Line> lines;
};

/// A tensor as a matrix, in cells of one or more elements, with the programs that touch each.
struct Picture {
  struct Cell {
    /// How many programs have a live lane here, and the lowest and the highest of them.
    int64_t programs = 0;
    int64_t lowest = 0;
    int64_t highest = 0;
    bool hasMaskedLanes = false;

    bool operator==(const Cell&) const = default;
  };

  /// "X, read"
  std::string title;
  /// "rows of 1000 elements, a cell to 4 x 16"
  std::string scale;
  std::vector<std::vector<Cell>> rows;
};

/// The most that a device can do in a second.
struct Roof {
  double bytes = 0;
  double operations = 0;
};

/// Launches with one grid.
struct Run {
  std::string grid;
  int launches = 0;
  double seconds = 0;  ///< of the fastest
  int64_t programs = 0;
  /// The rest comes from these programs, and is scaled up.
  int64_t tracedPrograms = 0;
  /// Each element counts once if it is read, and once if it is written.
  double bytes = 0;
  double operations = 0;
  Roof roof;
  std::vector<Picture> pictures;
  std::vector<Picture> smallPictures;
};

struct Explanation {
  /// "matmul(A: *fp16, M: i32, BM = 128)"
  std::string heading;
  std::string target;
  std::vector<Listing> listings;
  /// About the whole kernel.
  Remarks resources;
  std::optional<Run> run;
};

/// Sorts remarks into the kernel's listing, its helpers' listings and the resources. Repeats are dropped.
void annotate(const ir::Function& fn, const Remarks& remarks, Explanation& explanation);

/// "3.35 TB/s", from 3.35e12 and "B/s".
std::string withPrefix(double number, std::string_view unit);
/// The sentences about a run's time, its rates and what bounds them.
std::vector<std::string> summarize(const Run& run);

std::string toText(const std::vector<Explanation>& explanations);
/// One page that needs nothing else, and runs no script.
std::string toHtml(const std::vector<Explanation>& explanations);

}  // namespace despina::explain
