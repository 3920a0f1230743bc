#include "gpu/tile/passes.h"

#include "gpu/tile/allocation.h"
#include "gpu/tile/barriers.h"
#include "gpu/tile/conversions.h"
#include "gpu/tile/ping_pong.h"
#include "gpu/tile/pipeline.h"
#include "gpu/tile/printer.h"
#include "gpu/tile/producer.h"
#include "gpu/tile/tensor_allocation.h"
#include "gpu/tile/verifier.h"
#include "ir/pass_runner.h"

namespace despina::gpu {

void runTilePasses(TileKernel& tile, const Prefetches& prefetches, const TargetInfo& target, const Observer& observe) {
  const ir::PassRunner<TileKernel> run(tile, [&](std::string_view pass, const TileKernel& after) {
    if (!observe) return;
    observe(pass, print(after));
    verify(after);
  });
  run("pipeline", pipelineConsumer, prefetches);
  run("producer", splitProducer);
  run("conversions", insertConversions);
  run("allocation", allocateSharedMemory, target);
  run("tensor-memory", allocateTensorMemory, target);
  run("barriers", placeBarriers);
  run("ping-pong", addPingPong);
}

}  // namespace despina::gpu
