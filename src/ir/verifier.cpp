#include "ir/verifier.h"

#include <algorithm>
#include <utility>

#include "ir/access.h"
#include "ir/cases.h"
#include "ir/combiner.h"
#include "ir/element.h"
#include "ir/printer.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::ir {
namespace {

using Types = std::vector<Type>;

bool isArithmeticFloat(DType type) { return isFloat(type) && !isFloat8(type); }
bool isNumber(DType type) { return isInteger(type) || isArithmeticFloat(type); }
bool isIndex(DType type) { return isInteger(type) && type != DType::I1; }
bool isCounter(DType type) { return type == DType::I32 || type == DType::I64; }

bool suitsArithmetic(OpKind kind, DType type) {
  switch (kind) {
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::Mul:
    case OpKind::Div:
    case OpKind::Rem:
    case OpKind::Min:
    case OpKind::Max:
    case OpKind::Neg:
    case OpKind::Abs: return isNumber(type);
    case OpKind::MulHigh:
    case OpKind::And:
    case OpKind::Or:
    case OpKind::Xor:
    case OpKind::Shl:
    case OpKind::Shr: return isInteger(type);
    case OpKind::Fma:
    case OpKind::Round: return isArithmeticFloat(type);
    case OpKind::Sqrt: return type == DType::F32 || type == DType::F64;
    case DESPINA_ALL_BUT(Arithmetic): break;
  }
  internalError("not an arithmetic operation");
}

size_t regionCount(OpKind kind) {
  if (kind == OpKind::If || kind == OpKind::While) return 2;
  return kind == OpKind::For || kind == OpKind::Reduce || kind == OpKind::Scan ? 1 : 0;
}

/// A scalar, or the tile's shape with some sizes cut to 1.
bool broadcastsTo(const Shape& part, const Shape& whole) {
  return part.empty() || std::equal(part.begin(), part.end(), whole.begin(), whole.end(),
                                    [](int64_t size, int64_t full) { return size == 1 || size == full; });
}

std::string show(const Types& types) {
  return "(" + join(types, ", ", [](const Type& type) { return toString(type); }) + ")";
}

class Verifier {
 public:
  explicit Verifier(const Function& fn) : fn_(fn) {}

  void run() {
    const Values& parameters = fn_.block(Function::body()).arguments;
    require(parameters.size() == fn_.parameters.size(), "the parameters are out of step with the body's arguments");
    for (const ValueId parameter : parameters) require(fn_.type(parameter).isScalar(), "a parameter is not a scalar");
    checkBlock(Function::body());
    require(fn_.yielded(Function::body()).empty(), "the body must yield nothing");
  }

 private:
  [[noreturn]] void fail(std::string_view fault) const {
    const std::string text = print(fn_, {.marked = current_, .remark = std::string(fault)});
    internalError(format("invalid IR: {}\n{}", fault, text));
  }

  void require(bool holds, std::string_view fault) const {
    if (!holds) fail(fault);
  }

  Types typesOf(const Values& values) const {
    Types types;
    for (const ValueId value : values) types.push_back(fn_.type(value));
    return types;
  }

  void requireTypes(const Values& values, const Types& expected, std::string_view what) const {
    const Types found = typesOf(values);
    if (found != expected) fail(format("{} should be {}, not {}", what, show(expected), show(found)));
  }

  void requireResults(const Op& op, const Types& expected) const { requireTypes(op.results, expected, "the results"); }

  const Type& onlyResult(const Op& op) const {
    require(op.results.size() == 1, "there must be one result");
    return fn_.type(op.result());
  }

  void requireAxis(int axis, const Type& type) const { require(axis >= 0 && axis < type.rank(), "no such axis"); }

  void define(ValueId value, OpId definer) {
    require(fn_.definerId(value) == definer, "a value names another operation as its definer");
    require(!visible_[value], "a value is defined twice");
    for (const int64_t size : fn_.shape(value)) require(size >= 1, "a tile has an empty axis");
    visible_[value] = true;
  }

  void checkBlock(BlockId id) {
    const Block& block = fn_.block(id);
    require(!seenBlocks_[id], "a block appears twice");
    seenBlocks_[id] = true;
    require(!block.ops.empty() && fn_.op(block.ops.back()).kind == OpKind::Yield, "a block does not end in a yield");
    for (const ValueId argument : block.arguments) define(argument, kNoOp);
    for (const OpId op : block.ops) {
      checkOp(op);
      require(fn_.op(op).kind != OpKind::Yield || op == block.ops.back(), "a yield is not last in its block");
    }
    for (const ValueId argument : block.arguments) visible_[argument] = false;
    for (const OpId op : block.ops) {
      for (const ValueId result : fn_.op(op).results) visible_[result] = false;
    }
  }

  void checkOp(OpId id) {
    const Op& op = fn_.op(id);
    current_ = id;
    require(!seenOps_[id], "an operation appears twice");
    seenOps_[id] = true;
    const int count = info(op.kind).operandCount;
    require(count == kAny || op.operands.size() == count, "wrong number of operands");
    require(op.regions.size() == regionCount(op.kind), "wrong number of regions");
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (!std::as_const(visible_)[op.operands[i]]) fail(format("operand {} is not defined at this point", i));
    }
    for (const BlockId region : op.regions) checkBlock(region);
    current_ = id;
    checkAttributes(op);
    checkTypes(op);
    for (const ValueId result : op.results) define(result, id);
  }

  /// Operations that are alike share a struct, but not always all of its fields.
  void checkAttributes(const Op& op) const {
    using enum OpKind;
    require(op.attributes.hasSameStruct(defaultAttributes(op.kind)), "the attributes are another operation's");
    const auto onlyFor = [&](std::initializer_list<OpKind> owners, std::string_view spelling, bool isSet) {
      if (isSet && std::ranges::count(owners, op.kind) == 0)
        fail(format("'{}' has no attribute '{}'", info(op.kind).spelling, spelling));
    };
    if (op.attributes.is<GridAttributes>()) onlyFor({ProgramId}, "limit", op.grid().limit != 0);
    if (op.attributes.is<AxisAttributes>()) onlyFor({Scan}, "reverse", op.isReversed());
    if (op.attributes.is<MemoryAttributes>()) onlyFor({Load}, "is_volatile", op.memory().isVolatile);
    if (op.attributes.is<AtomicAttributes>()) onlyFor({Atomic}, "atomic", op.atomic().kind != AtomicKind::Add);
    if (op.attributes.is<ArithmeticAttributes>()) {
      onlyFor({Div, Sqrt}, "approximate", op.arithmetic().approximate);
      onlyFor({Min, Max}, "propagate_nan", op.arithmetic().propagateNan);
      onlyFor({Round}, "rounding", op.arithmetic().rounding != Rounding::NearestEven);
    }
  }

  void checkTypes(const Op& op) const {
    switch (op.kind) {
      case OpKind::Constant: return checkConstant(op, onlyResult(op));
      case OpKind::Iota: return checkIota(onlyResult(op));
      case OpKind::ProgramId:
      case OpKind::NumPrograms: return checkGridQuery(op);
      case DESPINA_FAMILY(Arithmetic): return checkArithmetic(op);
      case DESPINA_FAMILY(Comparison): return checkComparison(op);
      case DESPINA_FAMILY(Elementwise): return checkElementwise(op);
      case DESPINA_FAMILY(Shape): return checkShape(op);
      case OpKind::Reduce:
      case OpKind::Scan: return checkCombination(op);
      case OpKind::Histogram: return checkHistogram(op);
      case OpKind::Dot: return checkDot(op);
      case OpKind::InlineAsm: return checkInlineAsm(op);
      case DESPINA_FAMILY(Memory): return checkMemory(op);
      case OpKind::If: return checkIf(op, typesOf(op.results));
      case OpKind::For: return checkFor(op, typesOf(op.results));
      case OpKind::While: return checkWhile(op, typesOf(op.results));
      case OpKind::Assert:
      case OpKind::Assume:
        requireResults(op, {});
        return require(fn_.dtype(op.condition()) == DType::I1, "the condition must be i1");
      case OpKind::Yield:
      case OpKind::Print:
      case OpKind::Barrier:
      case DESPINA_FAMILY(Schedule): return requireResults(op, {});
    }
  }

  void checkConstant(const Op& op, const Type& type) const {
    require(op.bits() >> (bitWidth(type.dtype) - 1) <= 1, "the bits do not fit the type");
  }

  void checkIota(const Type& type) const {
    require(type.rank() == 1 && isCounter(type.dtype), "the result must be a one-dimensional i32 or i64 tile");
  }

  void checkGridQuery(const Op& op) const {
    requireResults(op, {{DType::I32}});
    require(op.grid().axis >= 0 && op.grid().axis < 3, "a grid has three axes");
  }

  void checkArithmetic(const Op& op) const {
    const Type& type = onlyResult(op);
    requireTypes(op.operands, Types(op.operands.size(), type), "the operands");
    require(suitsArithmetic(op.kind, type.dtype), "the operation does not take this element type");
  }

  void checkComparison(const Op& op) const {
    const Type& type = fn_.type(op.operands[0]);
    requireTypes(op.operands, {type, type}, "the operands");
    requireResults(op, {type.with(DType::I1)});
    require(!isFloat8(type.dtype), "fp8 values cannot be compared");
  }

  void checkElementwise(const Op& op) const {
    const Type& type = onlyResult(op);
    require(!op.operands.empty(), "there must be an operand");
    for (const ValueId operand : op.operands) require(fn_.shape(operand) == type.shape, "the shapes differ");
    const DType first = fn_.dtype(op.operands[0]);
    switch (op.kind) {
      case OpKind::Select: return requireTypes(op.operands, {type.with(DType::I1), type, type}, "the operands");
      case OpKind::Cast: return require(first != DType::Pointer && type.dtype != DType::Pointer, "a pointer is cast");
      case OpKind::Bitcast: return require(bitWidth(first) == bitWidth(type.dtype), "the widths differ");
      case OpKind::Offset:
        return require(first == DType::Pointer && type.dtype == DType::Pointer && isIndex(fn_.dtype(op.operands[1])),
                       "expected a pointer from a pointer and an integer");
      case OpKind::Hint: return checkHint(op);
      case OpKind::Math: return require(!op.math().text.empty(), "the function has no name");
      case DESPINA_ALL_BUT(Elementwise): internalError("not of the element-wise family");
    }
  }

  void checkHint(const Op& op) const {
    requireResults(op, typesOf(op.operands));
    const int entries = std::max(fn_.type(op.result()).rank(), 1);
    for (const auto* list : {&op.hint().multiple, &op.hint().contiguous, &op.hint().constancy}) {
      require(list->empty() || list->size() == entries, "a hint needs one entry per axis");
    }
  }

  void checkShape(const Op& op) const {
    Type type = fn_.type(op.operands[0]);
    switch (op.kind) {
      case OpKind::View: return checkView(op, type, onlyResult(op));
      case OpKind::Reshape:
        return require(onlyResult(op).dtype == type.dtype && onlyResult(op).elementCount() == type.elementCount(),
                       "the elements differ in type or number");
      case OpKind::Join:
        requireTypes(op.operands, {type, type}, "the operands");
        type.shape.push_back(2);
        return requireResults(op, {type});
      case OpKind::Split:
        require(!type.isScalar() && type.shape.back() == 2, "the last axis must have size 2");
        type.shape.pop_back();
        return requireResults(op, {type, type});
      case OpKind::Gather: return checkGather(op, type, fn_.type(op.indices()));
      case DESPINA_ALL_BUT(Shape): internalError("not a shape operation");
    }
  }

  void checkView(const Op& op, const Type& from, const Type& to) const {
    const std::vector<int>& axes = op.axes();
    require(from.dtype == to.dtype, "the element types differ");
    require(axes.size() == from.rank(), "`axes` needs one entry per axis of the operand");
    for (int i = 0; i < from.rank(); ++i) {
      requireAxis(axes[i], to);
      require(std::count(axes.begin(), axes.end(), axes[i]) == 1, "`axes` names an axis twice");
      require(from.shape[i] == 1 || from.shape[i] == to.shape[axes[i]], "an axis changes its size");
    }
  }

  void checkGather(const Op& op, const Type& source, const Type& indices) const {
    const int axis = op.axis();
    requireAxis(axis, source);
    require(isIndex(indices.dtype) && indices.rank() == source.rank(), "the indices must be integers of equal rank");
    for (int i = 0; i < source.rank(); ++i) require(i == axis || source.shape[i] == indices.shape[i], "sizes differ");
    requireResults(op, {indices.with(source.dtype)});
  }

  void checkHistogram(const Op& op) const {
    for (const Type& type : {fn_.type(op.source()), onlyResult(op)})
      require(type.dtype == DType::I32 && type.rank() == 1, "the operand and the result must be rows of i32");
  }

  void checkInlineAsm(const Op& op) const {
    require(!op.results.empty() && op.assembly().pack >= 1, "there must be a result, and `pack` must be positive");
    for (const Values* values : {&op.operands, &op.results}) {
      for (const ValueId value : *values) require(fn_.shape(value) == fn_.shape(op.result()), "the shapes differ");
    }
  }

  void checkScales(const Types& types) const {
    const Type &a = types[0], &c = types[2], &left = types[3], &right = types[4];
    require(c.rank() == 2 && c.dtype == DType::F32 && (isFloat8(a.dtype) || a.dtype == DType::U8),
            "scales need a product in f32 of two matrices of fp8 or u8");
    require(left.dtype == right.dtype && (left.dtype == DType::U8 || left.dtype == DType::F8E4M3),
            "the scales must both be u8 or both be e4m3");
    require(left.rank() == 2 && left.shape[0] == c.shape[0] && a.shape[1] % left.shape[1] == 0 &&
                right.shape == Shape{left.shape[1], c.shape[1]},
            "the scales' shapes must be [M, K / run] and [K / run, N]");
  }

  void checkDot(const Op& op) const {
    require(op.operands.size() == 3 || op.operands.size() == 5, "wrong number of operands");
    const Types types = typesOf(op.operands);
    const Type &a = types[0], &b = types[1], &c = types[2];
    requireResults(op, {c});
    const int rank = c.rank();
    require((rank == 2 || rank == 3) && a.rank() == rank && b.rank() == rank, "the ranks must all be 2 or all be 3");
    require(rank == 2 || (a.shape[0] == c.shape[0] && b.shape[0] == c.shape[0]), "the batch sizes differ");
    require(a.shape[rank - 2] == c.shape[rank - 2] && a.shape[rank - 1] == b.shape[rank - 2] &&
                b.shape[rank - 1] == c.shape[rank - 1],
            "the shapes must be [M, K], [K, N] and [M, N]");
    require(a.dtype == b.dtype || (isFloat8(a.dtype) && isFloat8(b.dtype)), "a and b differ in type");
    if (op.isScaledDot()) return checkScales(types);
    require(isFloat(a.dtype) ? isArithmeticFloat(c.dtype) : isIndex(a.dtype) && isIndex(c.dtype),
            "the operands must all be floats or all be integers");
  }

  void checkCombination(const Op& op) const {
    require(!op.operands.empty(), "there must be an operand");
    Types results = typesOf(op.operands);
    Types scalars;
    for (Type& type : results) {
      require(type.shape == fn_.shape(op.operands[0]), "the shapes differ");
      requireAxis(op.axis(), type);
      if (op.kind == OpKind::Reduce) type.shape.erase(type.shape.begin() + op.axis());
      scalars.push_back({type.dtype});
    }
    requireResults(op, results);
    Types pairs = scalars;
    pairs.insert(pairs.end(), scalars.begin(), scalars.end());
    checkRegion(op.regions[0], pairs, scalars);
    checkCombiner(fn_.block(op.regions[0]));
  }

  void checkCombiner(const Block& block) const {
    Values own = block.arguments;
    for (const OpId id : block.ops) {
      const Op& op = fn_.op(id);
      require(suitsCombiner(op.kind), "the region may hold only constants, element-wise operations and inline PTX");
      for (const ValueId operand : op.operands) {
        require(std::find(own.begin(), own.end(), operand) != own.end(), "the region uses a value from outside");
      }
      for (const ValueId result : op.results) {
        require(fn_.type(result).isScalar(), "the region may hold only scalars");
        own.push_back(result);
      }
    }
  }

  void checkMemory(const Op& op) const {
    require(op.operands.size() >= 3, "expected a pointer, a mask and a value");
    const Access access = Access::of(op);
    const Type& tile = fn_.type(access.value);
    require(tile.dtype != DType::I1, "i1 is never in memory");
    requireResults(op, op.kind == OpKind::Store ? Types{} : Types{tile});
    Types plain = {tile.with(DType::Pointer), tile.with(DType::I1), tile};
    if (op.kind == OpKind::CompareSwap) plain.push_back(tile);
    if (op.kind == OpKind::CompareSwap || op.operands.size() == 3) {
      return requireTypes(op.operands, plain, "the operands");
    }
    require(fn_.dtype(access.pointer) == DType::Pointer && broadcastsTo(fn_.shape(access.pointer), tile.shape),
            "the pointer does not fit the tile");
    require(fn_.dtype(access.mask) == DType::I1 && broadcastsTo(fn_.shape(access.mask), tile.shape),
            "the mask does not fit the tile");
    requireTypes({op.operands.begin() + 3, op.operands.end()}, Types(3 * tile.shape.size(), {DType::I64}), "the box");
  }

  void checkRegion(BlockId id, const Types& arguments, const Types& yielded) const {
    requireTypes(fn_.block(id).arguments, arguments, "the region's arguments");
    requireTypes(fn_.yielded(id), yielded, "what the region yields");
  }

  void checkIf(const Op& op, const Types& results) const {
    requireTypes(op.operands, {{DType::I1}}, "the condition");
    for (const BlockId region : op.regions) checkRegion(region, {}, results);
  }

  void checkFor(const Op& op, const Types& results) const {
    require(!op.operands.empty() && isCounter(fn_.dtype(op.operands[0])), "the count must be i32 or i64");
    Types arguments = results;
    arguments.insert(arguments.begin(), {fn_.dtype(op.operands[0])});
    requireTypes(op.operands, arguments, "the operands");
    checkRegion(op.regions[0], arguments, results);
  }

  void checkWhile(const Op& op, const Types& results) const {
    requireTypes(op.operands, results, "the operands");
    checkRegion(op.regions[0], results, {{DType::I1}});
    checkRegion(op.regions[1], results, results);
  }

  const Function& fn_;
  OpId current_ = kNoOp;
  IdMap<ValueId, bool> visible_;
  IdMap<OpId, bool> seenOps_;
  IdMap<BlockId, bool> seenBlocks_;
};

}  // namespace

void verify(const Function& fn) { Verifier(fn).run(); }

}  // namespace despina::ir
