"""Each mistake with tensor memory that the simulator exists to catch, beside the same program without it."""

import pytest
from harness import SimulatorFault, run_ptx

PROGRAM = """
.version 8.6
.target sm_100a
.address_size 64
.extern .shared .align 1024 .b8 pool[];
.visible .entry kernel() .reqntid 256 {
  .reg .b32 %thread, %base, %own, %r0;
  .reg .b64 %descriptor;
  .reg .pred %first, %leader, %lower, %upper;
  mov.u32 %thread, %tid.x;
  setp.eq.u32 %first, %thread, 0;
  setp.lt.u32 %leader, %thread, 32;
  setp.lt.u32 %lower, %thread, 128;
  not.pred %upper, %lower;
  mov.b64 %descriptor, 0x400800080040;
  @%leader tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [pool+4104], 32;
  @%first mbarrier.init.shared.b64 [pool+4096], 1;
  bar.sync 0;
  ld.shared.b32 %base, [pool+4104];
  and.b32 %own, %thread, 96;
  mad.lo.u32 %own, %own, 65536, %base;
  BODY
}
"""
FREE = "@%leader tcgen05.dealloc.cta_group::1.sync.aligned.b32 %base, 32;"
MEET = "bar.sync 0;"
STORE, STORED = "@%lower tcgen05.st.sync.aligned.32x32b.x1.b32 [%own], {%thread};", "tcgen05.wait::st.sync.aligned;"
LOAD, LOADED = "@%upper tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r0}, [%own];", "tcgen05.wait::ld.sync.aligned;"
BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
MMA = "@%first tcgen05.mma.cta_group::1.kind::f16 [%base], %descriptor, %descriptor, 0x8020010, 0;"
WIDER_MMA = MMA.replace("0x8020010", "0x8040010")
COMMIT = "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [pool+4096];"
POLL = "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [pool+4096], 0; @!done bra again; }"
OVERWRITE = "@%first st.shared.b32 [pool], 1;"
END = MEET + FREE
FENCED_END = BEFORE + MEET + AFTER + FREE


def run(body):
    run_ptx(PROGRAM.replace("BODY", body), "kernel", [], arch=100, threads=256, shared=4108)


@pytest.mark.parametrize(
    ("before", "needed", "after", "message"),
    [
        ("", FREE, "", "32 columns of tensor memory still allocated"),
        (STORE + STORED, MEET, FREE, "race|not allocated"),
        (STORE, STORED, MEET + LOAD + LOADED + END, "store has not been waited for"),
        (STORE + STORED, MEET, LOAD + LOADED + END, "after another warp's access"),
        (LOAD, LOADED, MEET + MMA + COMMIT + POLL + END, "load or a store has not been waited for"),
        (MMA + COMMIT, POLL, MEET + LOAD + LOADED + END, "tensor cores have not been waited for"),
        (MMA + MMA + COMMIT, POLL, END, "tensor cores have not been waited for"),
        (MMA, COMMIT, POLL + END, "deadlock"),
        (MMA + COMMIT, POLL, OVERWRITE + POLL + END, "shared-memory race"),
        (MMA + COMMIT, POLL, MEET + WIDER_MMA + COMMIT + POLL.replace("], 0", "], 1") + END, "not been waited for"),
        (OVERWRITE, "fence.proxy.async;", MEET + MMA + COMMIT + POLL + END, "no fence.proxy.async"),
        (STORE + STORED, BEFORE, MEET + AFTER + LOAD + LOADED + FENCED_END, "no tcgen05.fence::before"),
        (MMA + COMMIT + POLL, AFTER, LOAD + LOADED + FENCED_END, "no tcgen05.fence::after"),
        ("", "@%leader", STORE.replace("@%lower", "").replace("%own", "%base") + STORED + END, "reaches only lanes"),
        ("add.u32 %own, %own, 32;", "sub.u32 %own, %own, 1;", STORE + STORED + END, "is not allocated"),
        ("", "@%first", MMA.replace("@%first", "") + COMMIT + POLL + END, "several lanes"),
    ],
)
def test_a_missing_step_is_reported(before, needed, after, message):
    run(f"{before} {needed} {after}")
    with pytest.raises(SimulatorFault, match=message):
        run(f"{before} {after}")
