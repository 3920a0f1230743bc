#include "gpu/plan/schedule.h"

#include <algorithm>
#include <deque>

namespace despina::gpu {

using namespace ir;

namespace {

using Do = Step::Kind;

/// What is the same for all blocks.
class Context {
 public:
  Context(const Kernel& kernel, const Plan& plan, const Layouts& layouts)
      : kernel(kernel), plan(plan), layouts(layouts) {
    findElided(Function::body());
  }

  const Kernel& kernel;
  const Plan& plan;
  const Layouts& layouts;

  /// Whether the operation is a staged load, or serves only to find the address of one, which its fetcher does itself.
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
    for (size_t i = 0; i < ops_.size(); ++i) positions_[ops_[i]] = static_cast<int>(i);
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
    if (!inFlight_.empty()) steps.push_back({.kind = Do::Await, .count = 0});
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
    Lifetime lifetime{buffer, held.feed == Feed::Stash ? static_cast<int>(ops_.size()) : firstUse(held.value), 0};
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
    if (hasPrefetch(owner_)) steps_.push_back({Do::Refill, owner_});
    for (position_ = 0; position_ < ops_.size(); ++position_) {
      acquireBuffers();
      const OpId id = ops_[position_];
      if (fn_.op(id).kind == OpKind::Yield) {
        finishBlock();
      } else if (!context_.isElided(id)) {
        scheduleOp(id);
      }
      releaseBuffers(position_);
    }
  }

  bool hasPrefetch(OpId loop) const {
    return loop != kNoOp && std::any_of(plan_.buffers.begin(), plan_.buffers.end(), [&](const Buffer& buffer) {
             return buffer.feed == Feed::Prefetch && kernel_.loopOf(buffer.load) == loop;
           });
  }

  void acquireBuffers() {
    // Loads come first, since a stash may be made of one.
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
    inFlight_.erase(inFlight_.begin(), youngest.base());
    steps_.push_back({.kind = Do::Await, .count = static_cast<int>(inFlight_.size())});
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
      if (reads(id, lifetime.buffer) && (!buffer.isProduced() || plan_.rings[buffer.ring].slots < 2)) return false;
    }
    // An operand in registers is overwritten in the next iteration, which is safe only after waiting for another dot.
    return channelOf(id) >= 0 && (dot.left.buffer >= 0 || followsProduct(dot.left.value));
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
    if (op.results.empty() || !context_.layouts.isOnDemand[op.result()]) steps_.push_back({Do::Run, id});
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
    steps_.push_back({.kind = Do::Issue, .op = id, .count = channel >= 0 ? channel : spentChannel(id)});
    inFlight_.push_back({id});
  }

  void scheduleControl(OpId id) {
    if (kernel_.isPlainBranch(id)) {
      for (const ValueId input : kernel_.inputsOf(id)) awaitValue(input);
    } else {
      await([](const Product&) { return true; });
    }
    if (hasPrefetch(id)) steps_.push_back({Do::Prime, id});
    Step step{Do::Run, id};
    Steps after;
    for (const BlockId region : fn_.op(id).regions) {
      BlockScheduler scheduler(context_, region);
      step.regions.push_back(scheduler.run());
      after = scheduler.afterLoop();
    }
    steps_.push_back(std::move(step));
    steps_.insert(steps_.end(), after.begin(), after.end());
    if (hasPrefetch(id)) steps_.push_back({Do::Drain, id});
  }

  void finishBlock() {
    await([&](const Product& product) { return product.isPrevious || !canStayInFlight(product.dot); });
  }

  const Context& context_;
  const Kernel& kernel_;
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
  int position_ = 0;
};

Steps scheduleProducer(const Kernel& kernel, const Plan& plan, BlockId block) {
  Steps steps;
  for (const OpId id : kernel.fn.block(block).ops) {
    if (const int buffer = plan.bufferOf(id); buffer >= 0 && plan.buffers[buffer].isProduced()) {
      steps.push_back({Do::Fill, id, buffer});
    } else if (plan.producerControl.contains(id)) {
      Step& step = steps.emplace_back(Step{Do::Run, id});
      for (const BlockId region : kernel.fn.op(id).regions)
        step.regions.push_back(scheduleProducer(kernel, plan, region));
    }
  }
  return steps;
}

/// Adds turns to each loop that issues several products together and then computes on them. Says whether there was one.
bool addTurns(Steps& steps, bool isLoopBody, const Context& context) {
  const Function& fn = context.kernel.fn;
  const Plan& plan = context.plan;
  const Layouts& layouts = context.layouts;
  bool found = false;
  for (Step& step : steps) {
    for (Steps& region : step.regions) found |= addTurns(region, fn.op(step.op).kind == OpKind::For, context);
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
    if (step.kind != Do::Issue) return false;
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

Schedule makeSchedule(const Kernel& kernel, const Plan& plan, const Layouts& layouts) {
  const Context context(kernel, plan, layouts);
  Schedule schedule{BlockScheduler(context, Function::body()).run(), scheduleProducer(kernel, plan, Function::body())};
  if (plan.warps == 2 * kWarpsPerGroup) schedule.takesTurns = addTurns(schedule.consumer, false, context);
  return schedule;
}

}  // namespace despina::gpu
