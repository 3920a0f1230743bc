#include "eval/evaluator.h"

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <utility>

#include "eval/combine.h"
#include "eval/product.h"
#include "ir/cases.h"
#include "ir/element.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::eval {

using namespace ir;

Evaluator::Evaluator(const Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options)
    : fn_(fn), structure_(fn), options_(options), sizes_{grid.x, grid.y, grid.z} {
  const Values& parameters = fn.block(Function::body()).arguments;
  DESPINA_CHECK(parameters.size() == arguments.size());
  for (size_t i = 0; i < parameters.size(); ++i) tiles_[parameters[i]] = {arguments[i]};
}

void Evaluator::require(const std::function<bool(const Op&)>& isWanted) {
  fn_.walk(Function::body(), [&](OpId id) {
    if (isWanted(fn_.op(id))) require(id);
  });
}

void Evaluator::require(ValueId value) { pending_.push_back(value); }

void Evaluator::require(OpId id) {
  for (; id != kNoOp && !std::exchange(requiredOps_[id], true); id = structure_.parentOf(id)) {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::While) {
      require(fn_.yielded(op.regions[0])[0]);
    } else if (info(op.kind).family == Family::Control) {
      require(op.operands[0]);
    } else {
      pending_.insert(pending_.end(), op.operands.begin(), op.operands.end());
    }
  }
}

void Evaluator::requirePending() {
  while (!pending_.empty()) {
    const ValueId value = pending_.back();
    pending_.pop_back();
    if (std::exchange(requiredValues_[value], true)) continue;
    require(fn_.definer(value) ? fn_.definerId(value) : structure_.ownerOf(structure_.blockOf(value)));
    for (const ValueId source : structure_.sources(value)) require(source);
  }
}

std::string Evaluator::describeLane(const Shape& shape, int64_t position) const {
  return format("{}program ({})", shape.empty() ? "" : format("lane {} of ", showIndex(shape, position)),
                join(program_, ", "));
}

void Evaluator::runProgram(const ProgramId& program) {
  requirePending();
  program_ = program;
  runBlock(Function::body());
}

void Evaluator::runBlock(BlockId id) {
  constexpr std::chrono::milliseconds kPollInterval{50};
  if (options_.isInterrupted && Clock::now() >= nextPoll_) {
    if (options_.isInterrupted()) throw interruption();
    nextPoll_ = Clock::now() + kPollInterval;
  }
  for (const OpId op : fn_.block(id).ops) reach(op);
}

void Evaluator::reach(OpId id) {
  if (isRequired(id)) runOp(id);
}

void Evaluator::runOp(OpId id) {
  const Op& op = fn_.op(id);
  switch (info(op.kind).family) {
    case Family::Source: return runSource(op);
    case Family::Arithmetic:
    case Family::Comparison:
    case Family::Elementwise: return computeElements(fn_, op, tiles_);
    case Family::Shape: return rearrange(fn_, op, tiles_);
    case Family::Tile: return runWholeTile(op);
    case Family::Memory: return runAccess(op);
    case Family::Control: return runControl(id);
    case Family::Statement: return runStatement(id);
    case Family::Schedule: internalError("the evaluator does not run the tile IR");
  }
}

void Evaluator::runSource(const Op& op) {
  Tile& tile = tiles_[op.result()];
  switch (op.kind) {
    case OpKind::Constant:
      if (tile.empty()) tile.assign(fn_.type(op.result()).elementCount(), op.bits());
      return;
    case OpKind::Iota:
      if (!tile.empty()) return;
      tile.resize(fn_.type(op.result()).elementCount());
      return std::iota(tile.begin(), tile.end(), 0);
    case OpKind::ProgramId: return tile.assign(1, program_[op.grid().axis]);
    case OpKind::NumPrograms: return tile.assign(1, sizes_[op.grid().axis]);
    case DESPINA_FAMILIES(Arithmetic, Schedule): internalError("not a source");
  }
}

void Evaluator::runAccess(const Op& op) {
  findLiveLanes(fn_, op, tiles_, lanes_);
  beforeAccess(op, lanes_);
  if (access(fn_, op, lanes_, tiles_)) ++changes_;
  if (op.synchronizes()) ++synchronizations_;
}

void Evaluator::runWholeTile(const Op& op) {
  switch (op.kind) {
    case OpKind::Reduce: return reduce(fn_, op, tiles_);
    case OpKind::Scan: return scan(fn_, op, tiles_);
    case OpKind::Histogram: return histogram(fn_, op, tiles_);
    case OpKind::Dot: return multiply(fn_, op, tiles_);
    case OpKind::InlineAsm:
      throw Error(fn_.diagnose(op.location, "unsupported", "this inline PTX can only run on an NVIDIA GPU"));
    case DESPINA_ALL_BUT(Tile): internalError("not an operation on whole tiles");
  }
}

/// All at once, since a loop may swap its carried values.
void Evaluator::carry(std::span<const ValueId> targets, std::span<const ValueId> sources) {
  inTransit_.resize(std::max(inTransit_.size(), targets.size()));
  for (size_t i = 0; i < targets.size(); ++i) {
    if (requiredValues_[targets[i]]) inTransit_[i] = tiles_[sources[i]];
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (requiredValues_[targets[i]]) tiles_[targets[i]].swap(inTransit_[i]);
  }
}

void Evaluator::runControl(OpId id) {
  const Op& op = fn_.op(id);
  if (op.kind == OpKind::For) runFor(op, 0, std::span(op.operands).subspan(1));
  if (op.kind == OpKind::While) runWhile(id, op.operands);
  if (op.kind == OpKind::If) {
    const BlockId taken = op.regions[tiles_[op.operands[0]][0] != 0 ? 0 : 1];
    runBlock(taken);
    carry(op.results, fn_.yielded(taken));
  }
}

void Evaluator::runFor(const Op& op, int64_t first, std::span<const ValueId> latest) {
  const BlockId body = op.regions[0];
  const std::span arguments = fn_.block(body).arguments;
  const int64_t count = decodeInteger(fn_.dtype(op.operands[0]), tiles_[op.operands[0]][0]);
  for (int64_t k = first; k < count; ++k) {
    carry(arguments.subspan(1), latest);
    tiles_[arguments[0]] = {static_cast<uint64_t>(k)};
    runBlock(body);
    latest = fn_.yielded(body);
  }
  carry(op.results, latest);
}

void Evaluator::runWhile(OpId id, std::span<const ValueId> latest) {
  // A loop that counts its tries is never quite stuck, so others get a turn after this many.
  constexpr uint64_t kMostTries = 256;
  const Op& op = fn_.op(id);
  const BlockId test = op.regions[0];
  const BlockId body = op.regions[1];
  for (const uint64_t synchronizations = synchronizations_;;) {
    const uint64_t changes = changes_;
    carry(fn_.block(test).arguments, latest);
    const bool mayWait = std::exchange(mayWait_, false);  // `resume` has no way back into a condition
    runBlock(test);
    mayWait_ = mayWait;
    if (tiles_[fn_.yielded(test)[0]][0] == 0) return carry(op.results, latest);
    carry(fn_.block(body).arguments, latest);
    runBlock(body);
    latest = fn_.yielded(body);
    const bool isStuck = changes_ == changes && carriesTheSame(op);
    if (mayWait_ && (isStuck || synchronizations_ - synchronizations > kMostTries)) {
      beforeWaiting();
      throw Waiting{program_, id, isStuck, tiles_};
    }
  }
}

/// Whether the next iteration starts from what the last one did, as far as either region reads it.
bool Evaluator::carriesTheSame(const Op& loop) const {
  const Values& next = fn_.yielded(loop.regions[1]);
  return std::ranges::all_of(loop.regions, [&](BlockId region) {
    return std::ranges::equal(fn_.block(region).arguments, next, [&](ValueId before, ValueId after) {
      return !requiredValues_[before] || tiles_[before] == tiles_[after];
    });
  });
}

/// Where a program is in its loops is all in its tiles. So it can be finished from the inside out.
void Evaluator::resume(Waiting waiting) {
  program_ = waiting.program;
  tiles_ = std::move(waiting.tiles);
  BlockId block = fn_.op(waiting.loop).regions[1];
  for (OpId id = waiting.loop; id != kNoOp; id = structure_.ownerOf(block)) {
    const Op& op = fn_.op(id);
    const Values& latest = fn_.yielded(block);
    if (op.kind == OpKind::While) runWhile(id, latest);
    if (op.kind == OpKind::For) runFor(op, static_cast<int64_t>(tiles_[fn_.block(block).arguments[0]][0]) + 1, latest);
    if (op.kind == OpKind::If) carry(op.results, latest);
    block = structure_.blockOf(id);
    const std::vector<OpId>& ops = fn_.block(block).ops;
    for (const OpId later : std::span(std::ranges::find(ops, id) + 1, ops.end())) reach(later);
  }
}

void Evaluator::runStatement(OpId id) {
  const Op& op = fn_.op(id);
  for (const Stop& stop : options_.stops) {
    if (stop.op == id) stop.visit(tiles_);
  }
  if (op.kind == OpKind::Print) print(op);
  if (op.kind == OpKind::Assert) {
    const Tile& holds = tiles_[op.operands[0]];
    if (std::find(holds.begin(), holds.end(), 0) == holds.end()) return;
    throw assertionFailure(fn_.diagnose(op.location, "", op.message()), program_);
  }
}

void Evaluator::print(const Op& op) {
  std::string lines = op.operands.empty() ? printedLine(program_, op.print().text) : "";
  for (int n = 0; n < op.operands.size(); ++n) {
    const PrintFormat format{op.print().text, fn_.type(op.operands[n]), op.print().hex,
                             op.operands.size() > 1 ? n : -1};
    const Tile& tile = tiles_[op.operands[n]];
    for (int64_t i = 0; i < tile.size(); ++i) lines += format.line(program_, i, tile[i]);
  }
  if (options_.print) return options_.print(lines);
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace despina::eval
