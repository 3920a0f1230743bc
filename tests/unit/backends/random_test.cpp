// Random programs over tiles of awkward shapes, which must leave memory just as the evaluator does. They compute in
// wrapping integers, so no order of summation can excuse a difference. DESPINA_TEST_SEEDS asks for more of them, from
// DESPINA_TEST_FIRST_SEED on.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "eval/eval.h"
#include "ir/builder.h"
#include "ir/printer.h"
#include "ir/reader.h"
#include "passes/dead_code.h"
#include "targets.h"

namespace despina::tests {
namespace {

using namespace ir;
using enum OpKind;

constexpr int kArrays = 3;
constexpr int64_t kArraySize = 1 << 16;
constexpr int64_t kLargestTile = 8192;

class Generator {
 public:
  explicit Generator(int seed) : random_(seed), dtype_(pick({DType::I32, DType::I32, DType::I16, DType::I64})) {
    for (int i = 0; i < kArrays; ++i) {
      arrays_.push_back(fn.addParameter("", DType::Pointer));
      fn.parameters.back().facts = {.divisor = 16, .overlapGroup = static_cast<uint8_t>(i + 1)};
    }
    zero_ = fn.addParameter("zero", DType::I64);
    for (int statements = 1 + below(3); statements > 0; --statements) write(tile(randomShape(), 4));
    out_.yield();
  }

  Function fn;

 private:
  int below(int64_t limit) { return static_cast<int>(random_() % limit); }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int64_t>(choices.size()))];
  }

  int64_t randomSize() { return pick({1, 2, 3, 4, 7, 8, 16, 16, 20, 32, 32, 64, 100}); }

  Shape randomShape() {
    Shape shape(pick({1, 2, 2, 2, 3}));
    do {
      for (int64_t& size : shape) size = randomSize();
    } while (elementCount(shape) > kLargestTile);
    return shape;
  }

  ValueId i64(int64_t value) { return out_.integer({DType::I64}, value); }
  /// A number that the compiler cannot see.
  ValueId hidden(int64_t value) { return out_.binary(Add, zero_, i64(value)); }

  std::vector<int> permutation(size_t rank) {
    std::vector<int> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    if (below(2) == 0) std::shuffle(axes.begin(), axes.end(), random_);
    return axes;
  }

  Shape someAxesOf(Shape shape) {
    for (int64_t& size : shape) size = below(2) == 0 ? 1 : size;
    return shape;
  }

  ValueId condition(const Shape& shape, int depth) { return out_.binary(Lt, tile(shape, depth), tile(shape, 0)); }

  /// No two elements share an address, unless `mayRepeat`.
  Values access(ValueId value, bool mayRepeat, int depth) {
    const Shape shape = fn.shape(value);
    ValueId pointer = out_.offset(arrays_[below(kArrays)], i64(below(2) * int64_t{below(9)}), byteSize(dtype_));
    if (mayRepeat && below(5) == 0) {
      const Shape part = someAxesOf(shape);
      const ValueId index = out_.binary(And, tile(part, depth), out_.integer({dtype_, part}, 255));
      pointer = out_.offset(out_.broadcast(pointer, part), index, byteSize(dtype_));
    }
    Values operands{pointer, below(5) == 0 ? condition(someAxesOf(shape), depth) : out_.boolean(true), value};
    operands.resize(3 + 3 * shape.size());
    int64_t stride = pick({1, 1, 1, 1, 2});
    const std::vector<int> axes = permutation(shape.size());
    for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= shape[*axis++]) {
      operands[3 + 3 * *axis] = below(6) == 0 ? hidden(stride) : i64(stride);
      operands[4 + 3 * *axis] = below(5) == 0 ? hidden(below(shape[*axis]) / 2 - 1) : i64(0);
      operands[5 + 3 * *axis] = below(2) == 0 ? hidden(shape[*axis] + 2 - below(shape[*axis] + 3)) : i64(shape[*axis]);
    }
    return operands;
  }

  void write(ValueId value) {
    if (fn.type(value).elementCount() > kLargestTile) return;
    if (below(8) != 0) {
      out_.create(Store, access(value, false, 1), {});
    } else {
      known_.push_back(out_.emit(Atomic, access(value, false, 1), fn.type(value)));
    }
  }

  ValueId tile(const Shape& shape, int depth) {
    std::vector<ValueId> fitting;
    std::copy_if(known_.begin(), known_.end(), std::back_inserter(fitting),
                 [&](ValueId v) { return fn.shape(v) == shape; });
    if (!fitting.empty() && below(depth == 0 ? 2 : 5) == 0) return fitting[below(static_cast<int64_t>(fitting.size()))];
    const ValueId made = depth == 0 ? leaf(shape, 0) : compound(shape, depth - 1);
    if (below(16) == 0) write(made);
    return known_.emplace_back(made);
  }

  ValueId leaf(const Shape& shape, int depth) {
    const ValueId constant = out_.integer({dtype_, shape}, below(2) * int64_t{below(100)});
    if (below(6) == 0) return constant;
    if (!shape.empty() && below(6) == 0) {
      const int axis = below(static_cast<int64_t>(shape.size()));
      return out_.view(out_.cast(out_.iota(shape[axis]), dtype_), shape, {axis});
    }
    return out_.emit(Load, access(depth > 0 ? tile(shape, depth) : constant, true, depth), {dtype_, shape});
  }

  ValueId compound(const Shape& shape, int depth) {
    const int rank = static_cast<int>(shape.size());
    const int axis = below(std::max(rank, 1));
    const Type type{dtype_, shape};
    Shape other = shape;
    switch (below(14)) {
      case 0: return out_.select(condition(shape, depth), tile(shape, depth), tile(shape, 0));
      case 1: return out_.broadcast(tile(someAxesOf(shape), depth), shape);
      case 2: {
        const std::vector<int> axes = permutation(rank);
        for (int i = 0; i < rank; ++i) other[i] = shape[axes[i]];
        return out_.view(tile(other, depth), shape, axes);
      }
      case 3:
        return out_.reshape(
            tile(below(2) == 0 ? Shape(shape.rbegin(), shape.rend()) : Shape{type.elementCount()}, depth), shape);
      case 4: {
        const int reduced = below(rank + 1);
        other.insert(other.begin() + reduced, randomSize());
        if (elementCount(other) <= kLargestTile) return combination(Reduce, other, shape, reduced, depth);
        break;
      }
      case 5:
        if (rank > 0) return combination(Scan, shape, shape, axis, depth);
        break;
      case 6:
      case 7:
        if (rank == 2 || rank == 3) return product(shape, depth);
        break;
      case 8: return loop(type, depth);
      case 9: return branch(type, depth);
      case 10: return pairs(type, depth);
      case 11:
        if (rank == 0) break;
        return out_.emit(Gather,
                         {tile(shape, depth), out_.binary(And, tile(shape, 0), out_.integer(type, shape[axis] - 1))},
                         type, AxisAttributes{.axis = axis});
      case 12: return leaf(shape, depth);
      default: break;
    }
    return out_.binary(pick({Add, Sub, Mul, Xor, Max}), tile(shape, depth), tile(shape, depth));
  }

  ValueId pairs(const Type& type, int depth) {
    Shape other = type.shape;
    if (!other.empty() && other.back() == 2) {
      other.pop_back();
      return out_.emit(Join, {tile(other, depth), tile(other, depth)}, type);
    }
    other.push_back(2);
    if (elementCount(other) > kLargestTile) return leaf(type.shape, 0);
    return fn.op(out_.create(Split, {tile(other, depth)}, {type, type})).results[below(2)];
  }

  ValueId product(const Shape& shape, int depth) {
    Shape left = shape;
    Shape right = shape;
    left.back() = right[shape.size() - 2] = randomSize();
    if (std::max(elementCount(left), elementCount(right)) > kLargestTile) return leaf(shape, 0);
    return out_.emit(Dot, {tile(left, depth), tile(right, depth), tile(shape, below(2) * depth)}, {dtype_, shape});
  }

  /// With two operands, a scan composes the maps x -> a * x + b, which do not commute.
  ValueId combination(OpKind kind, const Shape& from, const Shape& to, int axis, int depth) {
    const int count = 1 + below(2);
    Values operands;
    for (int i = 0; i < count; ++i) operands.push_back(tile(from, depth));
    Builder in = out_.at(fn.addBlock());
    Values x;
    for (int i = 0; i < 2 * count; ++i) x.push_back(fn.addArgument(in.block, {dtype_}));
    if (count == 1) {
      in.yield({in.binary(pick({Add, Add, Min, Max, Xor}), x[0], x[1])});
    } else {
      in.yield({in.binary(Mul, x[0], x[2]), in.binary(Add, kind == Scan ? in.binary(Mul, x[1], x[2]) : x[1], x[3])});
    }
    const AxisAttributes attributes{.axis = axis, .reverse = kind == Scan && below(2) == 0};
    return fn.op(out_.create(kind, operands, std::vector<Type>(count, {dtype_, to}), attributes, {in.block}))
        .results.back();
  }

  template <typename Make>
  BlockId region(Make make) {
    const size_t visible = known_.size();
    const BlockId outer = std::exchange(out_.block, fn.addBlock());
    out_.yield(make());
    known_.resize(visible);
    return std::exchange(out_.block, outer);
  }

  ValueId branch(const Type& type, int depth) {
    const auto side = [&] { return Values{tile(type.shape, depth)}; };
    return fn.op(out_.create(If, {condition({}, 0)}, {type}, {}, {region(side), region(side)})).result();
  }

  ValueId loop(const Type& type, int depth) {
    const Values operands{hidden(below(4)), tile(type.shape, depth), tile(type.shape, 0)};
    const BlockId body = region([&] {
      fn.addArgument(out_.block, {DType::I64});
      const ValueId first = fn.addArgument(out_.block, type);
      const ValueId second = known_.emplace_back(fn.addArgument(out_.block, type));
      if (below(2) == 0) known_.push_back(first);
      return Values{out_.binary(Add, first, tile(type.shape, depth)),
                    below(3) == 0 ? first : out_.binary(Sub, tile(type.shape, depth), second)};
    });
    return fn.op(out_.create(For, operands, {type, type}, {}, {body})).results[below(2)];
  }

  std::mt19937_64 random_;
  const DType dtype_;
  Builder out_{fn};
  Values arrays_;
  ValueId zero_;
  Values known_;
};

std::vector<uint64_t> argumentsFor(std::vector<uint64_t>& memory) {
  std::vector<uint64_t> arguments;
  for (int i = 0; i < kArrays; ++i) arguments.push_back(addressOf(&memory[i * kArraySize]));
  arguments.push_back(0);
  return arguments;
}

std::string lastFault;

bool agrees(const Function& fn, const Target& target) {
  std::vector<uint64_t> found(kArrays * kArraySize);
  std::generate(found.begin(), found.end(), std::mt19937_64(found.size()));
  std::vector<uint64_t> expected = found;
  try {
    target.run(fn, argumentsFor(found), found);
  } catch (const Error& error) {
    if (error.diagnostic().name != "out-of-resources") throw;
    return true;
  } catch (const std::exception& fault) {
    lastFault = fault.what();
    return false;
  }
  eval::run(fn, argumentsFor(expected), {});
  return found == expected;
}

/// Drops each store, and turns each tile into a constant, wherever the program then still fails.
Function shrink(Function fn, const Target& target) {
  std::vector<OpId> ops;
  fn.walk(Function::body(), [&](OpId id) { ops.push_back(id); });
  for (auto id = ops.rbegin(); id != ops.rend(); ++id) {
    Function smaller = fn;
    Op& op = smaller.op(*id);
    if (op.kind != Store && (op.kind == Constant || op.results.size() != 1 || fn.type(op.result()).isScalar()))
      continue;
    op = op.kind == Store ? Op{Barrier}
                          : Op{.kind = Constant, .results = op.results, .attributes = ConstantAttributes{.bits = 1}};
    if (!op.results.empty() && fn.dtype(op.result()) == DType::Pointer) continue;
    passes::removeDeadCode(smaller);
    if (!agrees(smaller, target)) fn = std::move(smaller);
  }
  return fn;
}

long setting(const char* name, long fallback) {
  const char* text = std::getenv(name);
  return text ? std::strtol(text, nullptr, 10) : fallback;
}

TEST(RandomPrograms, AgreeWithTheEvaluator) {
  const std::vector<Target> targets = allTargets();
  for (long seed = setting("DESPINA_TEST_FIRST_SEED", 0), left = setting("DESPINA_TEST_SEEDS", 100); left > 0;
       ++seed, --left) {
    const Function fn = Generator(static_cast<int>(seed)).fn;
    const Target& target = targets[seed % targets.size()];
    ASSERT_TRUE(agrees(fn, target)) << "seed " << seed << " on '" << target.name << "'\n"
                                    << print(shrink(fn, target)) << lastFault;
  }
}

TEST(RandomPrograms, ABoxThatStartsWithinAPanelIsPackedRightly) {
  EXPECT_TRUE(agrees(read(R"(kernel k(%a: ptr, %b: ptr, %c: ptr, %zero: i64) {
    %yes = constant true : i1
    %n1 = constant 1 : i64
    %n20 = constant 20 : i64
    %n128 = constant 128 : i64
    %ones = constant 1 : i32[128, 128]
    %x = load %b, %yes, %ones, %n128, %zero, %n128, %n1, %n20, %n128 : i32[128, 128]
    %y = dot %ones, %x, %ones : i32[128, 128]
    store %c, %yes, %y, %n128, %zero, %n128, %n1, %zero, %n128
  })"),
                     allTargets()[4]));
}

}  // namespace
}  // namespace despina::tests
