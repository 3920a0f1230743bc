#pragma once

#include <functional>
#include <map>
#include <string>

#include "cpu/lower/context.h"
#include "ir/access.h"

namespace despina::cpu {

/// A vector's worth of a tile: the elements from `index` on along `axis`; or one element, with kNoAxis.
struct Point {
  Regs index;
  int axis = kNoAxis;
};

/// Loops over part of a tile. The innermost runs along `axis` in vectors; one run of it is a *row*.
///
/// Each row is written twice. The *interior* takes several vectors at a time and tests nothing, for as long as every
/// box that it touches is live. The *edge* takes one vector under masks, and does whatever is left:
///
///     i = 0      [ interior    ][ interior    ][edge][edge]      i = extent
struct Nest {
  /// Chooses the lanes and the unrolling for computing `values` along `axis`.
  Nest(const Context& context, const ir::Shape& shape, Regs ends, int axis, const ir::Values& values);

  ir::Shape shape;
  Regs begins;
  Regs ends;
  int axis;
  int lanes = 1;
  int interiorLanes = 1;
  /// An axis other than `axis` to go through backwards.
  int reversedAxis = kNoAxis;
  /// Along this other axis, only every `bandHeight`-th row is visited, for a body that takes that many at once.
  int bandAxis = kNoAxis;
  int bandHeight = 1;
  /// Gives how many elements after the row's start the interior should begin, if it is not to begin at a multiple of
  /// the lanes. Such a nest must write to no buffer.
  std::function<Reg(const Point&)> lead;
  /// Called around each row, with the index of its start.
  std::function<void(const Regs&)> beforeRow;
  std::function<void(const Regs&)> afterRow;
};

/// The axis for vectors: `grain` or else the innermost, unless that is very short and another is not.
int chooseAxis(const ir::Shape& shape, int grain);

struct Row;

/// One pass through the body of a nest. It computes fused tiles and reads kept ones. What is the same in all lanes
/// comes out as a scalar, and is computed before the row starts.
class Step {
 public:
  /// For single elements, outside any nest.
  explicit Step(Context& context) : Step(context, nullptr, {}, 1, true) {}
  Step(Context& context, Row* row, Point point, int lanes, bool isInterior);

  const Point point;
  const int lanes;
  const bool isInterior;
  /// Which lanes lie within the nest.
  Reg live;

  /// The point, moved on by some rows along an axis other than the lanes'.
  Point below(int axis, int rows);

  Reg element(ir::ValueId value) { return element(value, point); }
  Reg element(ir::ValueId value, Point at);
  /// Computes it even if it is kept.
  Reg compute(ir::ValueId value, const Point& at);

  Reg read(const Buffer& buffer, const Point& at);
  void write(const Buffer& buffer, const Point& at, const Reg& value);

  /// Where a memory operation's elements are, and which are live. One address stands for consecutive elements.
  struct Reach {
    Reg address;
    Reg mask;
  };
  Reach reach(const ir::Access& access, const Point& at);
  /// The share of every axis but the lanes', and of a pointer and a mask that are the same all along the row.
  Reach reachOfRow(const ir::Access& access, const Point& at);

 private:
  Reg computeShape(const ir::Op& op, ir::ValueId value, const Point& at);
  Reg gather(const ir::Op& op, const Point& at);
  Reg load(const ir::Op& op, const Point& at);
  Reg isBelow(const Reg& start, const Reg& bound);
  bool variesAlongLanes(ir::ValueId operand, const Point& at) const;

  Context& context_;
  Code& code_;
  Row* row_;
  std::map<std::string, Reg> computed_;
};

void sweep(Context& context, const Nest& nest, const std::function<void(Step&)>& body);

/// Plain loops, the first axis outermost.
void forEachIndex(Code& code, const Regs& begins, const Regs& ends, const std::function<void(const Regs&)>& body,
                  int bandAxis = kNoAxis, int bandHeight = 1);

}  // namespace despina::cpu
