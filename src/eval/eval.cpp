#include "eval/eval.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>

#include "eval/checker.h"
#include "eval/combine.h"
#include "eval/memory.h"
#include "ir/element.h"
#include "ir/messages.h"
#include "support/check.h"

namespace despina::eval {
namespace {

using ir::Family;
using ir::Op;
using ir::OpKind;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval{50};

class Evaluator {
 public:
  Evaluator(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options)
      : fn_(fn), options_(options), sizes_{grid.x, grid.y, grid.z} {
    const ir::Values& parameters = fn.block(ir::Function::body()).arguments;
    DESPINA_CHECK(parameters.size() == arguments.size());
    for (size_t i = 0; i < parameters.size(); ++i) tiles_[parameters[i]] = {arguments[i]};
    if (!options.checks) return;
    DESPINA_CHECK(options.storages.size() == arguments.size());
    checker_.emplace(fn, arguments, options.storages, tiles_);
  }

  void runProgram(const ir::ProgramId& program) {
    program_ = program;
    if (checker_) checker_->beginProgram(program);
    runBlock(ir::Function::body());
  }

 private:
  void runBlock(ir::BlockId id) {
    poll();
    for (const ir::OpId op : fn_.block(id).ops) {
      if (checker_) checker_->beforeOp(fn_.op(op));
      runOp(fn_.op(op));
      if (checker_) checker_->afterOp(op);
    }
  }

  void poll() {
    if (!options_.isInterrupted || Clock::now() < nextPoll_) return;
    if (options_.isInterrupted()) throw ir::interruption();
    nextPoll_ = Clock::now() + kPollInterval;
  }

  void runOp(const Op& op) {
    switch (info(op.kind).family) {
      case Family::Source: return runSource(op);
      case Family::Arithmetic:
      case Family::Comparison:
      case Family::Elementwise: return computeElements(fn_, op, tiles_);
      case Family::Shape: return rearrange(fn_, op, tiles_);
      case Family::Tile: return runWholeTile(op);
      case Family::Memory: return runAccess(op);
      case Family::Control: return runControl(op);
      case Family::Statement: return runStatement(op);
    }
  }

  void runSource(const Op& op) {
    Tile& tile = tiles_[op.result()];
    tile.assign(fn_.type(op.result()).elementCount(), op.attributes.bits);
    if (op.kind == OpKind::Iota) std::iota(tile.begin(), tile.end(), 0);
    if (op.kind == OpKind::ProgramId) tile[0] = program_[op.attributes.axis];
    if (op.kind == OpKind::NumPrograms) tile[0] = sizes_[op.attributes.axis];
  }

  void runAccess(const Op& op) {
    const std::vector<Lane> lanes = liveLanes(fn_, op, tiles_);
    if (checker_) checker_->beforeAccess(op, lanes);
    access(fn_, op, lanes, tiles_);
  }

  void runWholeTile(const Op& op) {
    switch (op.kind) {
      case OpKind::Reduce: return reduce(fn_, op, tiles_);
      case OpKind::Scan: return scan(fn_, op, tiles_);
      case OpKind::Dot: return multiply(fn_, op, tiles_);
      default: throw Error(fn_.diagnose(op.location, "unsupported", "this inline PTX can only run on an NVIDIA GPU"));
    }
  }

  /// All at once, since a loop may swap its carried values.
  void assign(std::span<const ir::ValueId> targets, std::span<const ir::ValueId> sources) {
    std::vector<Tile> copies;
    for (const ir::ValueId source : sources) copies.push_back(tiles_[source]);
    for (size_t i = 0; i < targets.size(); ++i) tiles_[targets[i]] = std::move(copies[i]);
  }

  void runControl(const Op& op) {
    if (op.kind == OpKind::For) runFor(op);
    if (op.kind == OpKind::While) runWhile(op);
    if (op.kind == OpKind::If) {
      const ir::BlockId taken = op.regions[tiles_[op.operands[0]][0] != 0 ? 0 : 1];
      runBlock(taken);
      assign(op.results, fn_.yielded(taken));
    }
  }

  void runFor(const Op& op) {
    const ir::BlockId body = op.regions[0];
    const std::span arguments = fn_.block(body).arguments;
    const int64_t count = ir::decodeInteger(fn_.dtype(op.operands[0]), tiles_[op.operands[0]][0]);
    assign(arguments.subspan(1), std::span(op.operands).subspan(1));
    for (int64_t k = 0; k < count; ++k) {
      tiles_[arguments[0]] = {static_cast<uint64_t>(k)};
      runBlock(body);
      assign(arguments.subspan(1), fn_.yielded(body));
    }
    assign(op.results, arguments.subspan(1));
  }

  void runWhile(const Op& op) {
    const ir::BlockId test = op.regions[0];
    const ir::BlockId body = op.regions[1];
    const ir::Values& carried = fn_.block(test).arguments;
    assign(carried, op.operands);
    for (runBlock(test); tiles_[fn_.yielded(test)[0]][0] != 0; runBlock(test)) {
      assign(fn_.block(body).arguments, carried);
      runBlock(body);
      assign(carried, fn_.yielded(body));
    }
    assign(op.results, carried);
  }

  void runStatement(const Op& op) {
    if (op.kind == OpKind::Print) print(op);
    if (op.kind == OpKind::Assert) {
      const Tile& holds = tiles_[op.operands[0]];
      if (std::find(holds.begin(), holds.end(), 0) == holds.end()) return;
      throw ir::assertionFailure(fn_.diagnose(op.location, "", op.attributes.text), program_);
    }
  }

  void print(const Op& op) {
    std::string lines = op.operands.empty() ? ir::printedLine(program_, op.attributes.text) : "";
    for (int n = 0; n < op.operands.size(); ++n) {
      const ir::PrintFormat format{op.attributes.text, fn_.type(op.operands[n]), op.attributes.hex,
                                   op.operands.size() > 1 ? n : -1};
      const Tile& tile = tiles_[op.operands[n]];
      for (int64_t i = 0; i < tile.size(); ++i) lines += format.line(program_, i, tile[i]);
    }
    if (options_.print) return options_.print(lines);
    std::fputs(lines.c_str(), stdout);
    std::fflush(stdout);
  }

  const ir::Function& fn_;
  const Options& options_;
  const ir::ProgramId sizes_;
  ir::ProgramId program_{};
  Tiles tiles_;
  std::optional<Checker> checker_;
  Clock::time_point nextPoll_ = Clock::now() + kPollInterval;
};

}  // namespace

void run(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options) {
  Evaluator evaluator(fn, arguments, grid, options);
  for (int32_t z = 0; z < grid.z; ++z) {
    for (int32_t y = 0; y < grid.y; ++y) {
      for (int32_t x = 0; x < grid.x; ++x) evaluator.runProgram({x, y, z});
    }
  }
}

}  // namespace despina::eval
