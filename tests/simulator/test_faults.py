"""Each mistake that the simulator exists to catch, beside the same program without it."""

import pytest
import torch
from harness import SimulatorFault, run_ptx

PROGRAM = """
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 pool[];
.visible .entry kernel(.param .u64 data) .reqntid 128 {
  .reg .b32 %tid32, %own, %other, %r<4>;
  .reg .b64 %data, %mine, %descriptor;
  .reg .f32 %f<4>;
  .reg .pred %first;
  ld.param.u64 %data, [data];
  mov.u32 %tid32, %tid.x;
  mad.wide.u32 %mine, %tid32, 16, %data;
  mad.lo.u32 %own, %tid32, 16, pool;
  xor.b32 %other, %own, 512;
  setp.eq.u32 %first, %tid32, 0;
  mov.b64 %descriptor, 0x800080040;
  BODY
}
"""
WGMMA = (
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %descriptor, %descriptor, 0, 1, 1, 0, 0;"
)
WGMMA += "wgmma.commit_group.sync.aligned;"
WAIT = "wgmma.wait_group.sync.aligned 0;"
INIT = "@%first mbarrier.init.shared.b64 [pool+2048], 1; fence.proxy.async; bar.sync 0;"
EXPECT = "@%first mbarrier.arrive.expect_tx.shared.b64 _, [pool+2048], 2048;"
BULK_LOAD = (
    "@%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [pool], [%data], 2048, [pool+2048];"
)
POLL = "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [pool+2048], 0; @!done bra again; }"
BULK_STORE = "@%first cp.async.bulk.global.shared::cta.bulk_group [%data], [pool], 2048; cp.async.bulk.commit_group;"
COPY = "cp.async.cg.shared.global [%own], [%mine], 16; cp.async.commit_group;"
STORE, LOAD_OWN, LOAD_OTHER = (
    "st.shared.b32 [%own], %tid32;",
    "ld.shared.b32 %r0, [%own];",
    "ld.shared.b32 %r0, [%other];",
)


def run(body, blocks=1):
    data = torch.arange(512, dtype=torch.int32)
    run_ptx(PROGRAM.replace("BODY", body), "kernel", [data], grid=(blocks,), threads=128, shared=2056, cluster=blocks)
    return data


@pytest.mark.parametrize(
    ("before", "needed", "after", "message"),
    [
        (STORE, "bar.sync 0;", LOAD_OTHER, "race"),
        (LOAD_OTHER, "bar.sync 1, 128;", STORE, "race"),
        (STORE + "xor.b32 %other, %own, 16;", "bar.warp.sync -1;", LOAD_OTHER, "race"),
        (COPY, "cp.async.wait_group 0;", LOAD_OWN, "asynchronous write has not been waited for"),
        (COPY + "cp.async.wait_all;", "bar.sync 0;", LOAD_OTHER, "race"),
        (STORE, "fence.proxy.async;", "bar.sync 0;" + WGMMA + WAIT, "no fence.proxy.async"),
        (WGMMA, WAIT, "add.f32 %f0, %f0, %f1;", "accumulator of a wgmma in flight"),
        (WGMMA, WAIT, STORE, "asynchronous read has not been waited for"),
        (INIT + EXPECT + BULK_LOAD, POLL, LOAD_OTHER, "race"),
        (INIT + LOAD_OWN, "fence.proxy.async;", "bar.sync 0;" + EXPECT + BULK_LOAD + POLL, "between a load and this"),
        (INIT, EXPECT, BULK_LOAD + POLL, "deadlock"),
        (BULK_STORE, "cp.async.bulk.wait_group.read 0;", "", "exits while a bulk store"),
        ("", "@%first", "ld.global.b32 %r0, [%mine+16];", "at offset 2048 of an allocation of 2048 bytes"),
        ("", "@%first", "ld.shared.b32 %r0, [%own+32];", "bad shared address"),
        ("add.u64 %mine, %mine, 4;", "mov.b64 %mine, %data;", "ld.global.v2.b32 {%r0, %r1}, [%mine];", "misaligned"),
        ("", "ret;", "trap;", "trap"),
    ],
)
def test_a_missing_step_is_reported(before, needed, after, message):
    run(f"{before} {needed} {after}")
    with pytest.raises(SimulatorFault, match=message):
        run(f"{before} {after}")


MEET = "barrier.cluster.arrive; barrier.cluster.wait;"
LEADER = ".reg .pred %leads; mov.u32 %r1, %cluster_ctarank; setp.eq.and.u32 %leads, %r1, 0, %first;"
SECOND_SKIPS = "setp.eq.u32 %first, %r1, 1; @%first bra end;"
MULTICAST = BULK_LOAD.replace("%first", "%leads").replace("bytes", "bytes.multicast::cluster").replace(";", ", 3;")
SIGNAL = "mov.u32 %r2, pool; mapa.shared::cluster.u32 %r2, %r2, 1;"
SIGNAL += "@%leads mbarrier.arrive.shared::cluster.b64 _, [%r2+2048];"


@pytest.mark.parametrize(
    ("before", "needed", "after", "message"),
    [
        (INIT + MEET + EXPECT + LOAD_OWN + "fence.proxy.async;", MEET, MULTICAST + POLL, "race"),
        (INIT, MEET, SIGNAL + MEET, "race"),
        (INIT + MEET + SECOND_SKIPS + "bar.sync 0;" * 4 + SIGNAL + "end:", MEET, "", "has exited"),
    ],
)
def test_a_missing_step_between_two_blocks_is_reported(before, needed, after, message):
    run(f"{LEADER} {before} {needed} {after}", blocks=2)
    with pytest.raises(SimulatorFault, match=message):
        run(f"{LEADER} {before} {after}", blocks=2)


def test_an_unknown_instruction_is_reported_with_its_line():
    with pytest.raises(SimulatorFault, match=r"unknown instruction.*\n.*PTX line 18: prmt.b32.f4e"):
        run("prmt.b32.f4e %r0, 1, 2, 3;")


@pytest.mark.parametrize(
    ("target", "arch", "body", "message"),
    [
        ("sm_75", 90, COPY, "sm_75 lacks this instruction"),
        ("sm_90", 90, WGMMA + WAIT, "sm_90 lacks this instruction"),
        ("sm_120a", 120, WGMMA + WAIT, "sm_120a lacks this instruction"),
        ("sm_90a", 100, "", "for another architecture"),
        ("sm_89", 86, "", "for a later architecture"),
    ],
)
def test_what_a_chip_lacks_is_refused(target, arch, body, message):
    with pytest.raises(SimulatorFault, match=message):
        run_ptx(PROGRAM.replace("sm_90a", target).replace("BODY", body), "kernel", [0], arch=arch, threads=128)


def test_threads_may_store_one_value_together():
    assert (run("st.shared.b32 [pool], 7; bar.sync 0; ld.shared.b32 %r0, [pool]; st.b32 [%mine], %r0;")[::4] == 7).all()


def test_copies_can_arrive_on_an_mbarrier():
    arrive = "cp.async.mbarrier.arrive.noinc.shared.b64 [pool+2048];"
    data = run(INIT.replace(", 1;", ", 128;") + COPY + arrive + POLL + LOAD_OTHER + "st.b32 [%mine], %r0;")
    assert torch.equal(data[::4], 4 * (torch.arange(128, dtype=torch.int32) ^ 32))


def test_divergent_lanes_meet_again():
    loop = (
        "mov.b32 %r0, 0; { .reg .pred more; top: add.u32 %r0, %r0, 1; setp.le.u32 more, %r0, %tid32; @more bra top; }"
    )
    data = run(loop + "shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.global.b32 [%mine], %r0;")
    assert torch.equal(data[::4], 1 + (torch.arange(128, dtype=torch.int32) ^ 1))
