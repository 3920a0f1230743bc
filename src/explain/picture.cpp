#include <algorithm>
#include <set>
#include <utility>

#include "explain/footprints.h"
#include "support/format.h"

namespace despina::explain {
namespace {

using eval::Patch;
using Interval = Patch::Interval;

int64_t floorDivide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// A kernel is not told a tensor's shape. Its rows are taken to be those of its tiles, or else what its programs step
/// by.
int64_t guessPitch(std::span<const Patch> patches) {
  const auto tallest = std::max_element(patches.begin(), patches.end(), [](const Patch& a, const Patch& b) {
    return (a.pitch != 0 ? a.rows : 0) < (b.pitch != 0 ? b.rows : 0);
  });
  if (tallest->pitch != 0) return std::abs(tallest->pitch);
  std::set<int64_t> starts;
  int64_t end = 1;
  for (size_t i = 0; i < patches.size(); ++i) {
    if (i == 0 || patches[i].program != patches[i - 1].program) starts.insert(patches[i].start);
    if (patches[i].isLive()) end = std::max(end, patches[i].start + patches[i].liveColumns.end);
  }
  int64_t step = end;
  for (auto next = std::next(starts.begin()); next != starts.end(); ++next)
    step = std::min(step, *next - *std::prev(next));
  constexpr int64_t kShortestRow = 4;
  return step < kShortestRow ? end : step;
}

struct Rectangle {
  Interval rows;
  Interval columns;

  void include(const Rectangle& other) {
    rows = {std::min(rows.begin, other.rows.begin), std::max(rows.end, other.rows.end)};
    columns = {std::min(columns.begin, other.columns.begin), std::max(columns.end, other.columns.end)};
  }
};

/// Calls `visit(rectangle, isLive)` for the parts of a patch. Live lanes wrap round to the next row. Masked ones stick
/// out beyond the edge instead, which is where their author thinks of them.
template <typename Visit>
void forEachPart(const Patch& patch, int64_t pitch, Visit visit) {
  const bool isLive = patch.isLive();
  const Interval rows = isLive ? patch.liveRows : Interval{};
  const Interval columns = isLive ? patch.liveColumns : Interval{};
  const int64_t first = patch.start + rows.begin * patch.pitch + columns.begin;
  const int64_t top = floorDivide(first, pitch);
  const int64_t left = first - top * pitch;
  if (patch.rows > 1 && (patch.pitch != pitch || left + columns.size() > pitch)) {
    for (int64_t i = 0; i < patch.rows; ++i) {
      Patch row = patch;
      row.start += i * patch.pitch;
      row.rows = 1;
      row.liveRows = {0, i >= rows.begin && i < rows.end ? 1 : 0};
      forEachPart(row, pitch, visit);
    }
    return;
  }
  const auto show = [&](Interval down, Interval across, bool live) {
    if (down.size() > 0 && across.size() > 0) visit(Rectangle{down, across}, live);
  };
  const Interval allColumns{left - columns.begin, left - columns.begin + patch.columns};
  show({top - rows.begin, top}, allColumns, false);
  show({top + rows.size(), top - rows.begin + patch.rows}, allColumns, false);
  if (!isLive) return;
  const int64_t wraps = (left + columns.size() - 1) / pitch;
  const int64_t right = left + columns.size() - wraps * pitch;
  const Interval firstRows{top, top + rows.size()};
  const Interval lastRows{top + wraps, top + wraps + rows.size()};
  show(firstRows, {allColumns.begin, left}, false);
  show(firstRows, {left, wraps == 0 ? right : pitch}, true);
  show({top + 1, top + wraps}, {0, pitch}, true);
  if (wraps > 0) show(lastRows, {0, right}, true);
  show(lastRows, {right, right + patch.columns - columns.end}, false);
}

/// All that is live, the rest of the tensor unless that dwarfs it, and the masked lanes that are not far off.
Rectangle frameOf(std::span<const Patch> patches, int64_t pitch, int64_t elements) {
  Rectangle live{{0, 1}, {0, pitch}};
  Rectangle all = live;
  int64_t margin = 0;
  for (const Patch& patch : patches) {
    margin = std::max({margin, patch.rows, patch.columns});
    forEachPart(patch, pitch, [&](const Rectangle& part, bool isLive) { (isLive ? live : all).include(part); });
  }
  if (const int64_t rows = (elements + pitch - 1) / pitch; rows <= 4 * live.rows.end)
    live.include({{0, rows}, {0, pitch}});
  const auto near = [&](Interval inner, Interval outer) {
    return Interval{std::clamp(outer.begin, inner.begin - margin, inner.begin),
                    std::clamp(outer.end, inner.end, inner.end + margin)};
  };
  return {near(live.rows, all.rows), near(live.columns, all.columns)};
}

/// Cells of a power of two line up with tiles.
int64_t cellSize(Interval extent, int64_t mostCells) {
  int64_t size = 1;
  while (extent.size() > size * mostCells) size *= 2;
  return size;
}

Interval cellsOf(Interval part, Interval extent, int64_t size) {
  const int64_t begin = std::max(part.begin, extent.begin) - extent.begin;
  const int64_t end = std::min(part.end, extent.end) - extent.begin;
  return begin < end ? Interval{begin / size, (end + size - 1) / size} : Interval{};
}

}  // namespace

Picture draw(std::span<const Patch> patches, int64_t elements, int64_t mostRows, int64_t mostColumns) {
  const int64_t pitch = guessPitch(patches);
  const Rectangle frame = frameOf(patches, pitch, elements);
  const int64_t height = cellSize(frame.rows, mostRows);
  const int64_t width = cellSize(frame.columns, mostColumns);
  const int64_t columns = cellsOf(frame.columns, frame.columns, width).size();
  Picture picture{.scale =
                      format("rows of {} element{}, {} x {} to a cell", pitch, pitch == 1 ? "" : "s", height, width)};
  picture.rows.assign(cellsOf(frame.rows, frame.rows, height).size(), std::vector<Picture::Cell>(columns));

  std::vector<int64_t> latest(picture.rows.size() * columns, -1);
  for (const Patch& patch : patches) {
    forEachPart(patch, pitch, [&](const Rectangle& part, bool isLive) {
      const Interval down = cellsOf(part.rows, frame.rows, height);
      const Interval across = cellsOf(part.columns, frame.columns, width);
      for (int64_t row = down.begin; row < down.end; ++row) {
        for (int64_t column = across.begin; column < across.end; ++column) {
          Picture::Cell& cell = picture.rows[row][column];
          cell.hasMaskedLanes |= !isLive;
          if (!isLive || std::exchange(latest[row * columns + column], patch.program) == patch.program) continue;
          cell.lowest = cell.programs++ == 0 ? patch.program : std::min(cell.lowest, patch.program);
          cell.highest = std::max(cell.highest, patch.program);
        }
      }
    });
  }
  return picture;
}

}  // namespace despina::explain
