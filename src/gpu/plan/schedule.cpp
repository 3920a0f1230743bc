#include "gpu/plan/schedule.h"
#include "gpu/analysis/slices.h"

#include <algorithm>
#include <deque>

namespace despina::gpu {

using namespace ir;

namespace {

using Do = Step::Kind;

/// What is the same for all blocks.
class Context {
 public:
  Context(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, const Prefetches& prefetches)
      : kernel(kernel), plan(plan), layouts(layouts), prefetches(prefetches) {
    findElided(Function::body());
  }

  const AnalyzedKernel& kernel;
  const Plan& plan;
  const Layouts& layouts;
  const Prefetches& prefetches;

  /// Whether the operation is a load that runs early, or serves only to find the address of one.
  bool isElided(OpId id) const { return needs_[id] != Need::InPlace; }

 private:
  enum class Need : uint8_t { InPlace, ByProducer, ByPrefetch };

  void findElided(BlockId block) {
    const std::vector<OpId>& ops = kernel.fn.block(block).ops;
    for (auto id = ops.rbegin(); id != ops.rend(); ++id) {
      for (const BlockId region : kernel.fn.op(*id).regions) findElided(region);
      needs_[*id] = needOf(*id);
    }
  }

  Need needOf(OpId id) const {
    if (const int buffer = plan.bufferOf(id); buffer >= 0) {
      return plan.buffers[buffer].isProduced() ? Need::ByProducer : Need::ByPrefetch;
    }
    if (prefetches.toRegisters.contains(id) || prefetches.hoisted.contains(id)) return Need::ByPrefetch;
    const Op& op = kernel.fn.op(id);
    if (op.results.size() != 1 || !op.regions.empty() || kernel.fn.mustRun(id)) return Need::InPlace;
    Need need = Need::ByProducer;
    for (const analysis::Use use : kernel.structure.uses(op.result())) {
      const Need user = needs_[use.op];
      const bool isBeside = kernel.structure.blockOf(use.op) == kernel.structure.blockOf(id);
      if (user == Need::InPlace || (user == Need::ByPrefetch && !isBeside)) return Need::InPlace;
      need = std::max(need, user);
    }
    return need;
  }

  IdMap<OpId, Need> needs_;
};

/// Schedules one block for the computing warps.
class BlockScheduler {
 public:
  BlockScheduler(const Context& context, BlockId block)
      : context_(context),
        kernel_(context.kernel),
        fn_(kernel_.fn),
        plan_(context.plan),
        block_(block),
        ops_(fn_.block(block).ops),
        owner_(kernel_.structure.ownerOf(block)) {
    bool isStraight = true;
    for (int i = 0; i < ops_.size(); ++i) {
      positions_[ops_[i]] = i;
      const OpKind kind = fn_.op(ops_[i]).kind;
      isStraight &= kind != OpKind::Dot && info(kind).family != Family::Control;
      if (isStraight && kind == OpKind::Load && !context.isElided(ops_[i])) lastLoadInPlace_ = i;
    }
    for (int buffer = 0; buffer < plan_.buffers.size(); ++buffer) addLifetime(buffer);
  }

  Steps run() {
    schedule();
    if (inFlight_.empty()) return std::move(steps_);
    // Now that we know what stays in flight, the top of the loop must expect it.
    for (Product& product : inFlight_) product.isPrevious = true;
    for (Lifetime& lifetime : lifetimes_) lifetime.isHeldOver = lifetime.isHeld;
    schedule();
    return std::move(steps_);
  }

  /// What must follow the loop whose body this is.
  Steps afterLoop() const {
    Steps steps;
    if (!inFlight_.empty()) steps.push_back({Do::Await});
    for (const Lifetime& lifetime : lifetimes_) {
      if (lifetime.isHeld) steps.push_back({Do::ReleaseLast, owner_, lifetime.buffer});
    }
    return steps;
  }

 private:
  /// A buffer that belongs to this block, and the positions of the operations that need it first and last.
  struct Lifetime {
    int buffer;
    int first;
    int last;
    bool isHeld = false;
    /// Whether the previous iteration's slot is still held.
    bool isHeldOver = false;
  };

  struct Product {
    OpId dot;
    bool isPrevious = false;
  };

  int positionOf(OpId op) const { return positions_.at(kernel_.ancestorIn(block_, op)); }

  bool reads(OpId dot, int buffer) const { return plan_.dots.at(dot).reads(buffer); }

  int firstUse(ValueId value) const {
    int first = static_cast<int>(ops_.size());
    for (const analysis::Use use : kernel_.structure.uses(value)) {
      const Op& user = fn_.op(use.op);
      first = std::min(first, isAlias(fn_, user) ? firstUse(user.result()) : positionOf(use.op));
    }
    return first;
  }

  void addLifetime(int buffer) {
    const Buffer& held = plan_.buffers[buffer];
    if (kernel_.structure.blockOf(held.value) != block_) return;
    Lifetime lifetime{buffer, held.feed == Feed::Registers ? static_cast<int>(ops_.size()) : firstUse(held.value), 0};
    for (const OpId dot : kernel_.dots) {
      if (!reads(dot, buffer)) continue;
      lifetime.first = std::min(lifetime.first, positionOf(dot));
      lifetime.last = std::max(lifetime.last, positionOf(dot));
    }
    lifetime.last = std::max(lifetime.last, lifetime.first - 1);
    lifetimes_.push_back(lifetime);
  }

  void schedule() {
    steps_.clear();
    for (Lifetime& lifetime : lifetimes_) lifetime.isHeld = false;
    startBlock();
    for (position_ = 0; position_ < ops_.size(); ++position_) {
      acquireBuffers();
      const OpId id = ops_[position_];
      if (fn_.op(id).kind == OpKind::Yield) {
        finishBlock();
      } else if (!context_.isElided(id)) {
        scheduleOp(id);
      }
      if (position_ == lastLoadInPlace_) lookAhead();
      releaseBuffers(position_);
    }
  }

  bool hasAsyncCopies(OpId loop) const {
    return loop != kNoOp && std::ranges::any_of(plan_.buffers, [&](const Buffer& buffer) {
             return buffer.feed == Feed::AsyncCopy && kernel_.loopOf(buffer.load) == loop;
           });
  }

  /// Adds a step for those of `chosen` that `block` lists, if there are any.
  void addLoadStep(Do kind, OpId loop, BlockId block, const std::set<OpId>& chosen) {
    Step step{kind, loop};
    std::ranges::copy_if(fn_.block(block).ops, std::back_inserter(step.loads),
                         [&](OpId id) { return chosen.contains(id); });
    if (!step.loads.empty()) steps_.push_back(std::move(step));
  }

  void startBlock() {
    owesRefill_ = hasAsyncCopies(owner_);
    wasReadAtTop_ = isSlotBeingRead();
    // First, since its fence would wait for the loads.
    if (owesRefill_) steps_.push_back({Do::AwaitCopies, owner_});
    addLoadStep(Do::TakeLoads, owner_, block_, context_.prefetches.toRegisters);
    for (const OpId id : ops_) {
      if (context_.prefetches.hoisted.contains(id)) steps_.push_back({Do::Run, id});
    }
    if (lastLoadInPlace_ < 0) lookAhead();
  }

  /// The L1 cache answers loads in order, so those for the next iteration come after all that this one waits for.
  void lookAhead() {
    addLoadStep(Do::LoadNext, owner_, block_, context_.prefetches.toRegisters);
    addLoadStep(Do::PrefetchToCache, owner_, block_, context_.prefetches.nextToCache);
  }

  /// Whether a dot of the last iteration may still be reading what `cp.async` fetched for it.
  bool isSlotBeingRead() const {
    return std::ranges::any_of(inFlight_, [&](const Product& product) {
      return product.isPrevious && std::ranges::any_of(lifetimes_, [&](const Lifetime& lifetime) {
               return plan_.buffers[lifetime.buffer].feed == Feed::AsyncCopy && reads(product.dot, lifetime.buffer);
             });
    });
  }

  /// Called before the threads turn to other work, so that dots that need none are already running meanwhile.
  void refill() {
    if (!owesRefill_ || isSlotBeingRead()) return;
    if (wasReadAtTop_) steps_.push_back({Do::AwaitReaders, owner_});
    steps_.push_back({Do::Refill, owner_});
    owesRefill_ = false;
  }

  void acquireBuffers() {
    // Loads come first, since a buffer may be filled from one.
    for (Lifetime& lifetime : lifetimes_) {
      if (lifetime.first != position_) continue;
      awaitValue(plan_.buffers[lifetime.buffer].value);
      steps_.push_back({.kind = Do::Acquire, .buffer = lifetime.buffer});
      lifetime.isHeld = true;
    }
    releaseBuffers(position_ - 1);
  }

  /// Hands back what is needed by no operation after `done`, and by no product in flight.
  void releaseBuffers(int done) {
    for (Lifetime& lifetime : lifetimes_) {
      const auto isBeingRead = [&](bool byPrevious) {
        return std::any_of(inFlight_.begin(), inFlight_.end(), [&](const Product& product) {
          return product.isPrevious == byPrevious && reads(product.dot, lifetime.buffer);
        });
      };
      if (lifetime.isHeldOver && !isBeingRead(true)) {
        steps_.push_back({Do::ReleasePrevious, owner_, lifetime.buffer});
        lifetime.isHeldOver = false;
      }
      if (lifetime.isHeld && lifetime.last <= done && !isBeingRead(false)) {
        steps_.push_back({.kind = Do::Release, .buffer = lifetime.buffer});
        lifetime.isHeld = false;
      }
    }
  }

  /// Waits for the youngest product for which `isNeeded` holds, and so for all before it.
  template <typename Predicate>
  void await(Predicate isNeeded) {
    const auto youngest = std::find_if(inFlight_.rbegin(), inFlight_.rend(), isNeeded);
    if (youngest == inFlight_.rend()) return;
    refill();
    inFlight_.erase(inFlight_.begin(), youngest.base());
    steps_.push_back({.kind = Do::Await, .pending = static_cast<int>(inFlight_.size())});
    releaseBuffers(position_ - 1);
  }

  void awaitValue(ValueId value) {
    await([&](const Product& product) {
      return value == (product.isPrevious ? carriedArgument(channelOf(product.dot)) : fn_.op(product.dot).result());
    });
  }

  ValueId carriedArgument(int channel) const { return fn_.block(block_).arguments[channel + 1]; }

  bool isWgmma(OpId id) const { return plan_.dots.contains(id) && plan_.dots.at(id).unit == Unit::Wgmma; }

  /// The carried value whose registers the dot can add to in place, and stay in flight in; or -1.
  int channelOf(OpId id) const {
    const DotPlan& dot = plan_.dots.at(id);
    const std::vector<analysis::Use>& uses = kernel_.structure.uses(fn_.op(id).result());
    if (kernel_.loopOf(id) == kNoOp || uses.size() != 1 || uses[0].op != ops_.back()) return -1;
    const ValueId argument = carriedArgument(uses[0].operand);
    if (context_.layouts.of(argument) != dot.accumulator) return -1;
    for (const analysis::Use use : kernel_.structure.uses(argument)) {
      const bool isEarlier =
          info(fn_.op(use.op).kind).family == Family::Arithmetic && positionOf(use.op) < positionOf(id);
      if (!isEarlier && !(use.op == id && use.operand == 2)) return -1;
    }
    return uses[0].operand;
  }

  /// The carried value that the dot adds to and that nothing else needs, so that its registers can be reused; or -1.
  int spentChannel(OpId id) const {
    const ValueId sum = fn_.op(id).operands[2];
    const Values& arguments = fn_.block(block_).arguments;
    const auto found = std::find(arguments.begin(), arguments.end(), sum);
    if (kernel_.loopOf(id) == kNoOp || found == arguments.end() || kernel_.structure.uses(sum).size() != 1) return -1;
    return context_.layouts.of(sum) == plan_.dots.at(id).accumulator ? static_cast<int>(found - arguments.begin()) - 1
                                                                     : -1;
  }

  bool canStayInFlight(OpId id) const {
    const DotPlan& dot = plan_.dots.at(id);
    for (const Lifetime& lifetime : lifetimes_) {
      const Buffer& buffer = plan_.buffers[lifetime.buffer];
      if (!reads(id, lifetime.buffer)) continue;
      if (buffer.feed == Feed::Registers || plan_.rings[buffer.ring].slots < 2) return false;
      // That takes one more barrier, which pays only if the loop never waits for a result.
      if (buffer.feed == Feed::AsyncCopy && !onlyAccumulates()) return false;
    }
    // An operand in registers is overwritten in the next iteration, which is safe only after waiting for another dot.
    return channelOf(id) >= 0 && (dot.left.buffer >= 0 || followsProduct(dot.left.value));
  }

  bool onlyAccumulates() const {
    return std::ranges::all_of(kernel_.dots, [&](OpId dot) {
      if (!kernel_.structure.isWithin(dot, owner_)) return true;
      return kernel_.loopOf(dot) == owner_ && isWgmma(dot) && channelOf(dot) >= 0 &&
             plan_.dots.at(dot).left.buffer >= 0;
    });
  }

  bool followsProduct(ValueId value) const {
    const OpId dot = kernel_.dotBehind(value);
    return dot != kNoOp && isWgmma(dot) && kernel_.structure.blockOf(dot) == block_;
  }

  /// Whether the operation makes the next iteration's operand, which goes into the registers that the product reads.
  bool replacesOperand(const Op& op, const Product& product) const {
    const DotPlan::Side& left = plan_.dots.at(product.dot).left;
    const Values sources = kernel_.structure.sources(left.value);
    return left.buffer < 0 && std::ranges::find_first_of(op.results, sources) != op.results.end();
  }

  void scheduleOp(OpId id) {
    const Op& op = fn_.op(id);
    if (isWgmma(id)) return scheduleProduct(id);
    if (info(op.kind).family == Family::Control) return scheduleControl(id);
    // Anything else that involves registers or memory in ways the assembler cannot follow would serialise the products.
    if (info(op.kind).family == Family::Statement || op.kind == OpKind::InlineAsm)
      await([](const Product&) { return true; });
    for (const ValueId operand : op.operands) awaitValue(operand);
    await([&](const Product& product) { return replacesOperand(op, product); });
    if (!op.results.empty() && context_.layouts.isRematerialized[op.result()]) return;
    if (op.results.empty() || !fn_.type(op.result()).isScalar()) refill();
    steps_.push_back({Do::Run, id});
  }

  void scheduleProduct(OpId id) {
    const Values& operands = fn_.op(id).operands;
    const int channel = channelOf(id);
    awaitValue(operands[0]);
    awaitValue(operands[1]);
    if (channel < 0 || operands[2] != carriedArgument(channel)) {
      awaitValue(operands[2]);
      if (channel >= 0) awaitValue(carriedArgument(channel));
    }
    const int reused = channel >= 0 ? channel : spentChannel(id);
    steps_.push_back({.kind = Do::Issue, .op = id, .accumulator = reused >= 0 ? carriedArgument(reused) : kNoValue});
    inFlight_.push_back({id});
  }

  void scheduleControl(OpId id) {
    if (kernel_.isPlainBranch(id)) {
      for (const ValueId input : kernel_.inputsOf(id)) awaitValue(input);
    } else {
      await([](const Product&) { return true; });
    }
    refill();
    if (hasAsyncCopies(id)) steps_.push_back({Do::Prime, id});
    addLoadStep(Do::LoadFirst, id, fn_.op(id).regions[0], context_.prefetches.toRegisters);
    std::ranges::copy(nested(id), std::back_inserter(steps_));
    if (hasAsyncCopies(id)) steps_.push_back({Do::Drain, id});
  }

  /// The step that runs a branch or a loop, and those that must follow it. Kept, since a block may be scheduled twice.
  const Steps& nested(OpId id) {
    Steps& steps = nested_[id];
    if (!steps.empty()) return steps;
    Step step{Do::Run, id};
    for (const BlockId region : fn_.op(id).regions) {
      BlockScheduler scheduler(context_, region);
      step.regions.push_back(scheduler.run());
      steps = scheduler.afterLoop();
    }
    steps.insert(steps.begin(), std::move(step));
    return steps;
  }

  void finishBlock() {
    await([&](const Product& product) { return product.isPrevious || !canStayInFlight(product.dot); });
    refill();
  }

  const Context& context_;
  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  BlockId block_;
  const std::vector<OpId>& ops_;
  OpId owner_;
  std::map<OpId, int> positions_;
  std::vector<Lifetime> lifetimes_;
  /// Oldest first.
  std::deque<Product> inFlight_;
  Steps steps_;
  std::map<OpId, Steps> nested_;
  int position_ = 0;
  /// The position of the last load that is not run early, before any dot or control flow; or -1.
  int lastLoadInPlace_ = -1;
  bool owesRefill_ = false;
  bool wasReadAtTop_ = false;
};

/// The loads of a loop that the producer makes, and whose addresses it can look up an iteration early.
std::vector<OpId> producedAheadIn(const AnalyzedKernel& kernel, const Plan& plan, OpId loop) {
  std::vector<OpId> loads;
  for (const Buffer& buffer : plan.buffers) {
    if (!buffer.isProduced() || kernel.loopOf(buffer.load) != loop || kernel.fn.op(loop).attributes.overPrograms)
      continue;
    if (hasIndexLoads(kernel, buffer.load) && isAddressableAhead(kernel, buffer.load)) loads.push_back(buffer.load);
  }
  return loads;
}

Steps scheduleProducer(const AnalyzedKernel& kernel, const Plan& plan, BlockId block) {
  Steps steps;
  for (const OpId id : kernel.fn.block(block).ops) {
    if (const int buffer = plan.bufferOf(id); buffer >= 0 && plan.buffers[buffer].isProduced()) {
      steps.push_back({Do::Fill, id, buffer});
    } else if (plan.producerControl.contains(id)) {
      Step step{Do::Run, id};
      for (const BlockId region : kernel.fn.op(id).regions)
        step.regions.push_back(scheduleProducer(kernel, plan, region));
      if (const std::vector<OpId> loads = producedAheadIn(kernel, plan, id); !loads.empty()) {
        steps.push_back({.kind = Do::LoadFirst, .op = id, .loads = loads});
        for (const Do kind : {Do::LoadNext, Do::TakeLoads})
          step.regions[0].insert(step.regions[0].begin(), {.kind = kind, .op = id, .loads = loads});
      }
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

/// Adds turns to each loop that issues several products together and then computes on them. Says whether there was one.
bool addPingPong(Steps& steps, bool isLoopBody, const Context& context) {
  const Function& fn = context.kernel.fn;
  const Plan& plan = context.plan;
  const Layouts& layouts = context.layouts;
  bool found = false;
  for (Step& step : steps) {
    for (Steps& region : step.regions) found |= addPingPong(region, fn.op(step.op).kind == OpKind::For, context);
  }
  const auto is = [](Do kind) { return [kind](const Step& step) { return step.kind == kind; }; };
  const auto firstAwait = std::find_if(steps.begin(), steps.end(), is(Do::Await));
  if (found || !isLoopBody || firstAwait == steps.end() || std::any_of(firstAwait, steps.end(), is(Do::Issue)))
    return found;
  if (std::count_if(steps.begin(), firstAwait, is(Do::Issue)) < 2 ||
      std::count_if(firstAwait, steps.end(), is(Do::Await)) < 2)
    return false;
  // Other work between the products might wait for the other warpgroup, which is waiting for its turn.
  const auto firstIssue = std::find_if(steps.begin(), steps.end(), is(Do::Issue));
  const auto mayWaitForAll = [&](const Step& step) {
    if (step.kind == Do::Run)
      return fn.op(step.op).results.size() != 1 || !fn.type(fn.op(step.op).result()).isScalar() ||
             !isElementwise(fn.op(step.op).kind);
    if (step.kind == Do::Acquire) return !plan.buffers[step.buffer].isProduced() || plan.buffers[step.buffer].isShifted;
    if (step.kind != Do::Issue) return step.kind == Do::Refill || step.kind == Do::AwaitReaders;
    const DotPlan& dot = plan.dots.at(step.op);
    const ValueId sum = fn.op(step.op).operands[2];
    return (dot.left.buffer < 0 && !layouts.of(dot.left.value).hasSameThreads(dot.left.fragments)) ||
           (!fn.constantBits(sum) && !layouts.of(sum).hasSameThreads(dot.accumulator));
  };
  if (std::any_of(firstIssue, firstAwait, mayWaitForAll)) return false;
  const auto take = firstIssue - steps.begin();
  steps.insert(firstAwait, {Do::PassTurn});
  steps.insert(steps.begin() + take, {Do::TakeTurn});
  return true;
}

}  // namespace

Schedule makeSchedule(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts,
                      const Prefetches& prefetches) {
  const Context context(kernel, plan, layouts, prefetches);
  Schedule schedule{BlockScheduler(context, Function::body()).run(), scheduleProducer(kernel, plan, Function::body())};
  if (plan.strategy.warps == 2 * kWarpsPerGroup) schedule.usesPingPong = addPingPong(schedule.consumer, false, context);
  return schedule;
}

}  // namespace despina::gpu
