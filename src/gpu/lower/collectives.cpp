#include "gpu/lower/collectives.h"

#include <algorithm>
#include <span>
#include <utility>

#include "gpu/lower/convert.h"
#include "gpu/lower/shared.h"
#include "gpu/thread/pack.h"
#include "support/check.h"

namespace despina::gpu {
namespace {

/// The tiles of a collective, by register: each entry holds one element of every tile.
struct Tuples {
  Layout layout;
  std::vector<Operands> entries;

  const Operands& at(uint32_t index) const { return entries[layout.registerAt(index)]; }
};

class Combiner {
 public:
  Combiner(Threads& threads, const Collective& collective)
      : threads_(threads), code_(threads.code), collective_(collective) {}

  static Tuples zip(const std::vector<Tile>& tiles) {
    Tuples tuples{tiles[0].layout, std::vector<Operands>(tiles[0].elements.size())};
    for (const Tile& tile : tiles) {
      for (size_t reg = 0; reg < tile.elements.size(); ++reg) tuples.entries[reg].push_back(tile.elements[reg]);
    }
    return tuples;
  }

  static std::vector<Tile> unzip(const Tuples& tuples) {
    std::vector<Tile> tiles(tuples.entries[0].size(), Tile{tuples.layout});
    for (const Operands& entry : tuples.entries) {
      for (size_t i = 0; i < entry.size(); ++i) tiles[i].elements.push_back(entry[i]);
    }
    return tiles;
  }

  /// Gives every warp the others' partial results.
  Tuples exchanged(const Tuples& tuples, const Conversion& exchange) {
    return zip(convert(threads_, exchange, unzip(tuples), collective_.scratch));
  }

  /// Each thread keeps a part of what it has.
  Tuples narrowed(const Tuples& tuples, const Layout& layout) {
    const Conversion selection = Conversion::of(tuples.layout, layout, collective_.dtypes);
    DESPINA_CHECK(selection.scratchBytes() == 0);
    return zip(convert(threads_, selection, unzip(tuples), {}));
  }

  Operands select(Operand condition, const Operands& ifTrue, Operands ifFalse) {
    for (size_t i = 0; i < ifTrue.size(); ++i) ifFalse[i] = code_.select(condition, ifTrue[i], ifFalse[i]);
    return ifFalse;
  }

  Operands partner(Operands own, int laneBit) {
    for (Operand& element : own) element = shuffleButterfly(code_, element, 1 << laneBit);
    return own;
  }

  /// Combines across a register bit. `first` is 0 or `bit`, whichever comes first.
  Tuples foldRegisters(const Tuples& tuples, uint32_t bit, uint32_t first = 0) {
    Tuples folded{tuples.layout.without(bit)};
    for (int reg = 0; reg < folded.layout.registerCount(); ++reg) {
      const uint32_t index = folded.layout.indexOf(reg) ^ first;
      folded.entries.push_back(collective_.combine(tuples.at(index), tuples.at(index ^ bit)));
    }
    return folded;
  }

  Operand hasThreadBit(const Layout& layout, uint32_t bit) {
    const int which = position(layout.lanes + layout.warps, bit);
    return code_.less(imm(0), code_.bitAnd(threads_.id(), imm(1 << which)));
  }

  /// Combines across a lane bit. Both lanes combine in the same order, so that they agree to the last bit.
  void foldLanes(Tuples& tuples, uint32_t bit, bool reverse = false) {
    const int laneBit = position(tuples.layout.lanes, bit);
    const Operand isSecond = code_.bitXor(hasThreadBit(tuples.layout, bit), truth(reverse));
    for (Operands& own : tuples.entries) {
      const Operands other = partner(own, laneBit);
      own = collective_.identity ? collective_.combine(own, other)
                                 : collective_.combine(select(isSecond, other, own), select(isSecond, own, other));
    }
    tuples.layout.lanes[laneBit] = 0;
  }

 protected:
  Threads& threads_;
  Code& code_;
  const Collective& collective_;
};

class Reducer : Combiner {
 public:
  using Combiner::Combiner;

  std::vector<Tile> run() {
    const CollectivePlan& plan = collective_.plan;
    Tuples tuples = zip(collective_.tiles);
    if (plan.exchange) tuples = exchanged(foldWithinWarp(tuples, plan.exchange->from), *plan.exchange);
    tuples = foldWithinWarp(tuples, plan.folded);
    tuples.layout = tuples.layout.through(IndexMap::ofReduction(collective_.shape, collective_.axis));
    return unzip(tuples);
  }

 private:
  /// Depth first, so that few partial results are alive at a time.
  Operands foldTree(const Tuples& tuples, std::span<const uint32_t> bits, uint32_t index) {
    if (bits.empty()) return tuples.at(index);
    const Operands left = foldTree(tuples, bits.first(bits.size() - 1), index);
    return collective_.combine(left, foldTree(tuples, bits.first(bits.size() - 1), index ^ bits.back()));
  }

  Tuples foldWithinWarp(const Tuples& tuples, const Layout& target) {
    const uint32_t axis = span(axisBits(collective_.shape, collective_.axis));
    const Bits inRegisters = tuples.layout.without(~axis).registers;
    Tuples folded{tuples.layout.without(axis)};
    for (int reg = 0; reg < folded.layout.registerCount(); ++reg) {
      folded.entries.push_back(foldTree(tuples, inRegisters, folded.layout.indexOf(reg)));
    }
    for (int lane = 0; lane < tuples.layout.lanes.size(); ++lane) {
      if ((tuples.layout.lanes[lane] & axis) == 0) continue;
      if (const uint32_t bit = target.lanes[lane]) {
        folded = reduceScatter(folded, lane, bit);
      } else {
        foldLanes(folded, tuples.layout.lanes[lane]);
      }
    }
    return folded;
  }

  /// Each of two lanes keeps half of the partial results, and sends the other half to its partner.
  Tuples reduceScatter(const Tuples& tuples, int lane, uint32_t bit) {
    const Operand isSecond = hasThreadBit(tuples.layout, tuples.layout.lanes[lane]);
    Tuples halved{tuples.layout.without(bit)};
    halved.layout.lanes[lane] = bit;
    for (int reg = 0; reg < halved.layout.registerCount(); ++reg) {
      const Operands& first = tuples.at(halved.layout.indexOf(reg));
      const Operands& second = tuples.at(halved.layout.indexOf(reg) ^ bit);
      const Operands kept = select(isSecond, second, first);
      halved.entries.push_back(collective_.combine(kept, partner(select(isSecond, first, second), lane)));
    }
    return halved;
  }
};

class Scanner : Combiner {
 public:
  Scanner(Threads& threads, const Collective& collective, bool reverse)
      : Combiner(threads, collective), reverse_(reverse) {}

  std::vector<Tile> run() {
    Tuples values = zip(collective_.tiles);
    const Bits axis = axisBits(collective_.shape, collective_.axis);
    auto next = axis.begin();
    while (next != axis.end() && position(values.layout.registers, *next) >= 0) ++next;
    const Bits run(axis.begin(), next);

    totals_ = scanRuns(values, run);
    carries_ = totals_;
    hasCarry_.assign(carries_.entries.size(), truth(false));
    mine_ = totals_.layout;
    for (; next != axis.end(); ++next) absorb(*next);

    for (int reg = 0; reg < values.entries.size(); ++reg) {
      const int own = carries_.layout.registerAt(values.layout.indexOf(reg));
      values.entries[reg] = prepend(hasCarry_[own], carries_.entries[own], values.entries[reg]);
    }
    return unzip(values);
  }

 private:
  Operands prepend(Operand condition, const Operands& before, const Operands& value) {
    if (condition.is(0)) return value;
    if (collective_.identity) return collective_.combine(select(condition, before, {*collective_.identity}), value);
    return select(condition, collective_.combine(before, value), value);
  }

  /// Scans each run in place, and gives the runs' totals.
  Tuples scanRuns(Tuples& values, const Bits& run) {
    Tuples totals{values.layout.without(span(run))};
    const uint32_t flip = reverse_ ? span(run) : 0;
    for (int reg = 0; reg < totals.layout.registerCount(); ++reg) {
      const uint32_t origin = totals.layout.indexOf(reg) ^ flip;
      Operands sum = values.at(origin);
      for (uint32_t i = 1; i < 1U << run.size(); ++i) {
        Operands& entry = values.entries[values.layout.registerAt(origin ^ combine(run, i))];
        sum = entry = collective_.combine(sum, entry);
      }
      totals.entries.push_back(sum);
    }
    return totals;
  }

  /// Doubles the blocks that `totals_` covers. Runs in the second half of a block gain the first half's total.
  void absorb(uint32_t bit) {
    const std::optional<Conversion>& exchange = collective_.plan.exchange;
    if (exchange && position(totals_.layout.warps, bit) >= 0) totals_ = exchanged(totals_, *exchange);
    const uint32_t first = reverse_ ? bit : 0;
    Tuples firstHalf = totals_;
    if (const int laneBit = position(totals_.layout.lanes, bit); laneBit >= 0) {
      for (Operands& entry : firstHalf.entries) entry = partner(entry, laneBit);
      foldLanes(totals_, bit, reverse_);
    } else {
      firstHalf.entries.clear();
      const Tuples both = std::exchange(totals_, foldRegisters(totals_, bit, first));
      for (int reg = 0; reg < totals_.entries.size(); ++reg)
        firstHalf.entries.push_back(both.at(totals_.layout.indexOf(reg) ^ first));
    }
    firstHalf.layout = totals_.layout;

    mine_ = mine_.without(bit);
    for (Bits* threadBits : {&mine_.lanes, &mine_.warps}) std::replace(threadBits->begin(), threadBits->end(), bit, 0U);
    firstHalf = narrowed(firstHalf, mine_);
    const bool isRegister = position(carries_.layout.registers, bit) >= 0;
    for (int reg = 0; reg < carries_.entries.size(); ++reg) {
      const uint32_t index = carries_.layout.indexOf(reg);
      const Operand isSet = isRegister ? truth((index & bit) != 0) : hasThreadBit(carries_.layout, bit);
      gain(reg, code_.bitXor(isSet, truth(reverse_)), firstHalf.at(index));
    }
  }

  void gain(int reg, Operand condition, const Operands& before) {
    if (condition.is(0)) return;
    Operands& carry = carries_.entries[reg];
    if (collective_.identity) {
      carry = hasCarry_[reg].is(0) ? select(condition, before, {*collective_.identity})
                                   : select(condition, collective_.combine(before, carry), carry);
      hasCarry_[reg] = truth(true);
      return;
    }
    carry = select(condition, select(hasCarry_[reg], collective_.combine(before, carry), before), carry);
    hasCarry_[reg] = code_.bitOr(hasCarry_[reg], condition);
  }

  bool reverse_;
  /// The total of each block that has been formed so far.
  Tuples totals_;
  /// The layout of `totals_` if each thread had only its own blocks'.
  Layout mine_;
  /// For each run, all that precedes it in its block, and whether anything does.
  Tuples carries_;
  Operands hasCarry_;
};

}  // namespace

std::vector<Tile> reduce(Threads& threads, const Collective& collective) { return Reducer(threads, collective).run(); }

std::vector<Tile> scan(Threads& threads, const Collective& collective, bool reverse) {
  return Scanner(threads, collective, reverse).run();
}

}  // namespace despina::gpu
