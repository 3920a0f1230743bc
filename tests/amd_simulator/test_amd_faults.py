"""Each mistake that the simulator exists to catch, beside the same program without it."""

import struct

import pytest
import torch
from amd_harness import BUFFER, SimulatorFault, assemble, link, run_assembly, run_code_object

LOAD, NEXT_LOAD = "global_load_dword v3, v1, s[4:5];", "global_load_dword v4, v1, s[4:5];"
STORE, LOAD_OWN, LOAD_OTHER = "ds_write_b32 v1, v0;", "ds_read_b32 v3, v1;", "ds_read_b32 v3, v2;"
USE, WAIT = "v_mov_b32 v5, v3;", "s_waitcnt lgkmcnt(0);"
BARRIER = WAIT + "s_barrier;"
SCALAR_LOADS = "s_load_dword s6, s[4:5], 0; s_load_dword s7, s[4:5], 4;"
ONLY_FIRST_WAVE = "v_readfirstlane_b32 s6, v0; s_cmp_eq_u32 s6, 0; s_cbranch_scc0 after;"


def spin_until(offset):
    """Until the word at that offset of `data` is zero."""
    load = f"again: v_mov_b32 v3, 0; global_load_dword v3, v3, s[4:5] offset:{offset}; s_waitcnt vmcnt(0);"
    return load + "v_cmp_ne_u32 vcc, 0, v3; s_cbranch_vccnz again;"


# The fault; a program with a gap; what fills it wrongly, and rightly.
MISTAKES = [
    ("before s_waitcnt vmcnt", LOAD + "{}" + USE, "", "s_waitcnt vmcnt(0);"),
    ("before s_waitcnt vmcnt", LOAD + NEXT_LOAD + "s_waitcnt vmcnt({});" + USE, "2", "1"),
    ("before s_waitcnt vmcnt", LOAD + "{} v_mov_b32 v3, 0", "", "s_waitcnt vmcnt(0);"),
    ("before s_waitcnt vmcnt", LOAD + "{}", LOAD_OWN, LOAD),
    ("before s_waitcnt lgkmcnt", LOAD_OWN + "ds_read_b32 v4, v1; s_waitcnt {}(1);" + USE, "vmcnt", "lgkmcnt"),
    ("before s_waitcnt lgkmcnt", "ds_bpermute_b32 v3, v2, v0; {}" + USE, "", WAIT),
    ("before s_waitcnt lgkmcnt", SCALAR_LOADS + "s_waitcnt lgkmcnt({}); s_mov_b32 s8, s6", "1", "0"),
    ("load by wave 0, with no barrier", "ds_write_b32 v1, v0; ds_read_b32 v3, {}", "v2", "v1"),
    ("store by wave 0, with no barrier", LOAD_OTHER + "{}" + STORE, WAIT, BARRIER),
    ("store by wave 0, with no barrier", STORE + "{} ds_write_b32 v2, v0", WAIT, BARRIER),
    ("atomic by wave 0, with no barrier", "{} v1, v0; ds_add_u32 v2, v0", "ds_write_b32", "ds_add_u32"),
    ("store by wave 0, with no barrier", "v_and_b32 v3, 255, v1; ds_write_b32 v3, {}", "v0", "v3"),
    ("store by wave 1, which was unawaited", STORE + "{} s_barrier;" + LOAD_OTHER, "", WAIT),
    ("load by wave 1, which was unawaited", LOAD_OTHER + "{} s_barrier;" + STORE, "", WAIT),
    ("race in LDS", "ds_write_b16 v1, v0; ds_read_u16 v3, v2 offset:{}", "1", "2"),
    ("two lanes store different values", "v_and_b32 v3, 256, v1; ds_write_b32 v3, {}", "v0", "v3"),
    ("bad LDS address", "ds_read_b32 v3, v1 offset:{}", "4", "0"),
    ("bad global address", "global_load_dword v3, v1, s[4:5] offset:{}", "1", "0"),
    ("bad global address", "global_store_byte v1, v0, s[4:5] offset:{}", "-1", "3"),
    ("bad global address", "s_load_dword s6, s[4:5], {}", "512", "508"),
    ("bad global address", "global_load_dword v3, {}, s[4:5]", "v9", "v1"),
    ("bad scratch address", "scratch_store_dword off, v0, off offset:{}", "16", "12"),
    ("misaligned atomic", "global_atomic_add {}, v0, s[4:5]", "v0", "v1"),
    ("misaligned scalar load", "s_load_dword s6, s[4:5], {}", "2", "4"),
    ("only soffset", BUFFER + "buffer_load_dword v3, off, s[8:11], {}", "24", "20"),
    ("data format is 0", BUFFER + "{} buffer_load_dword v3, off, s[8:11], 0", "s_mov_b32 s11, 0;", ""),
    ("deadlock: a wave loops for ever\n", "{}", spin_until(4), spin_until(0)),
    ("while others wait at a barrier", ONLY_FIRST_WAVE + "{} after: s_barrier", spin_until(4), spin_until(0)),
    ("does not allocate v12", "v_mov_b32 v{}, 0", "12", "11"),
    ("does not allocate a4", "v_accvgpr_write_b32 a{}, 0", "4", "3"),
    ("unknown opcode s_sethalt", "{} 1", "s_sethalt", "s_nop"),
    ("unknown operand ttmp0", "s_mov_b32 s6, {}", "ttmp0", "s0"),
    ("unknown modifier blgp", "v_mfma_f32_16x16x4_f32 a[0:3], v0, v1, 0 {}", "blgp:1", ""),
    (r"trap\n  at `s_trap 2` \(kernel\+0x18\), in wave 0 of block \(0, 0, 0\)", "{} 2", "s_trap", "s_nop"),
]


@pytest.mark.parametrize(("fault", "program", "wrong", "right"), MISTAKES, ids=range(len(MISTAKES)))
def test_mistake(fault, program, wrong, right):
    run_assembly(program.format(right))
    with pytest.raises(SimulatorFault, match=fault):
        run_assembly(program.format(wrong))


def test_block_too_large():
    with pytest.raises(SimulatorFault, match="max_flat_workgroup_size"):
        run_assembly("", threads=192)


def test_only_a_cooperative_block_can_wait_for_a_later_one():
    release = "s_cmp_eq_u32 s2, 0; s_cbranch_scc1 again; v_mov_b32 v3, 0; global_store_dword v3, v3, s[4:5] offset:4;"
    assert run_assembly(release + spin_until(4), grid=(2,), cooperative=True)[1] == 0
    with pytest.raises(SimulatorFault, match="deadlock"):
        run_assembly(release + spin_until(4), grid=(2,))


def section_header(image, section_type):
    (table,), (count,) = struct.unpack_from("Q", image, 40), struct.unpack_from("H", image, 60)
    return next(at for at in range(table, table + 64 * count, 64) if image[at + 4] == section_type)


def first_load_header(image):
    return next(at for at in range(64, len(image), 56) if image[at] == 1)


@pytest.mark.parametrize(
    ("fault", "place", "value"),
    [
        ("not an ELF file", lambda image: 1, 0),
        ("not for the AMDHSA ABI", lambda image: 7, 0),
        ("ABI version", lambda image: 8, 1),
        ("not a shared object", lambda image: 16, 1),
        ("flags do not allow", lambda image: 48, 0x3F),
        ("flags do not allow", lambda image: 49, 0x07),
        ("needs both .symtab and .dynsym", lambda image: section_header(image, 2) + 4, 1),
        ("needs both .symtab and .dynsym", lambda image: section_header(image, 11) + 4, 1),
        ("note segment and a note section", lambda image: section_header(image, 7) + 4, 1),
        ("no segment loads a section", lambda image: section_header(image, 1) + 24, 1),
        ("a segment is misaligned", lambda image: first_load_header(image) + 8, 8),
        ("no global object kernel.kd", lambda image: image.rindex(b"kernel.kd\0"), 0x21),
        ("metadata is not valid", lambda image: image.index(b".wavefront_size"), 0x21),
    ],
)
def test_bad_code_object(fault, place, value):
    image = bytearray(link(assemble("")))
    image[place(image)] = value
    with pytest.raises(SimulatorFault, match=fault):
        run_code_object(bytes(image), "kernel", [torch.zeros(1)])
