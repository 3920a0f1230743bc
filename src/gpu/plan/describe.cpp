#include <array>

#include "gpu/plan/schedule.h"
#include "support/format.h"

namespace despina::gpu {
namespace {

template <typename Enum, size_t Count>
std::string_view nameOf(Enum value, const std::array<std::string_view, Count>& names) {
  return names[static_cast<size_t>(value)];
}

std::string describeDot(const DotPlan& dot) {
  constexpr std::array<std::string_view, 3> kUnits = {"wgmma", "mma", "fma"};
  const auto place = [](const DotPlan::Side& side) {
    return side.buffer < 0 ? "registers" : format("buffer {}", side.buffer);
  };
  return format(" by {}{} from {} and {}", nameOf(dot.unit, kUnits),
                dot.left.ownAxis > dot.right.ownAxis ? ", swapped," : "", place(dot.left), place(dot.right));
}

void describeSteps(const AnalyzedKernel& kernel, const Plan& plan, const Steps& steps, size_t indent,
                   std::string& text) {
  constexpr std::array<std::string_view, 19> kKinds = {"run",
                                                       "issue",
                                                       "await",
                                                       "fill",
                                                       "acquire",
                                                       "release",
                                                       "release previous",
                                                       "release last",
                                                       "prime",
                                                       "await copies",
                                                       "refill",
                                                       "await readers",
                                                       "drain",
                                                       "load first",
                                                       "take loads",
                                                       "load next",
                                                       "prefetch to cache",
                                                       "take turn",
                                                       "pass turn"};
  for (const Step& step : steps) {
    const ir::Op* op = step.kind <= Step::Kind::Issue ? &kernel.fn.op(step.op) : nullptr;
    const bool isScalar = op && op->regions.empty() && !op->results.empty() && kernel.fn.type(op->result()).isScalar();
    if (isScalar) continue;
    text += std::string(indent, ' ') + std::string(nameOf(step.kind, kKinds));
    if (op) text += format(" {}", ir::info(op->kind).spelling);
    if (op && plan.dots.contains(step.op)) text += describeDot(plan.dots.at(step.op));
    if (step.buffer >= 0) text += format(" buffer {}", step.buffer);
    if (step.kind == Step::Kind::Await) text += format(" all but {}", step.pending);
    for (const ir::OpId load : step.loads) text += " " + toString(kernel.fn.type(kernel.fn.op(load).result()));
    text += "\n";
    for (const Steps& region : step.regions) describeSteps(kernel, plan, region, indent + 2, text);
  }
}

}  // namespace

std::string describe(const AnalyzedKernel& kernel, const Plan& plan, const Schedule& schedule) {
  constexpr std::array<std::string_view, 4> kFeeds = {"TMA", "the producer", "cp.async", "registers"};
  std::string text;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    text += format("buffer {}: {} by {}", i, toString(kernel.fn.type(buffer.value)), nameOf(buffer.feed, kFeeds));
    text += buffer.ring < 0 ? "\n"
                            : format(", ring {} of {}{}\n", buffer.ring, plan.rings[buffer.ring].slots,
                                     plan.rings[buffer.ring].isMulticast ? ", multicast" : "");
  }
  if (plan.hasProducer()) {
    text += "producer:\n";
    describeSteps(kernel, plan, schedule.producer, 2, text);
  }
  text += format("{} warps:\n", plan.strategy.warps);
  describeSteps(kernel, plan, schedule.consumer, 2, text);
  return text;
}

}  // namespace despina::gpu
