"""Instructions that neither calibration reaches for certain, with values worked out from AMD's ISA guide."""

import pytest
from amd_harness import BUFFER, run_assembly

UNTOUCHED = -1
ALL = " row_mask:0xf bank_mask:0xf"
FLAT = "s_mov_b64 s[6:7], src_{}_base; v_mov_b32 v5, s7; v_mov_b32 v4, {}; flat_store_dword v[4:5], v0;"
FLAT += "s_waitcnt vmcnt(0) lgkmcnt(0);"

# Instructions for one wave, and what they leave in a lane's v3.
CASES = {
    "v_mov_b32_dpp v3, v0 quad_perm:[3,0,0,1]" + ALL: lambda n: n // 4 * 4 + [3, 0, 0, 1][n % 4],
    "v_mov_b32_dpp v3, v0 row_shl:3" + ALL: lambda n: n + 3 if n % 16 < 13 else UNTOUCHED,
    "v_mov_b32_dpp v3, v0 row_shr:3" + ALL + " bound_ctrl:1": lambda n: n - 3 if n % 16 >= 3 else 0,
    "v_mov_b32_dpp v3, v0 row_ror:1" + ALL: lambda n: n - 1 if n % 16 else n + 15,
    "v_mov_b32_dpp v3, v0 row_mirror row_mask:0x2 bank_mask:0x1": lambda n: 47 - n if 16 <= n < 20 else UNTOUCHED,
    "v_mov_b32_dpp v3, v0 row_half_mirror" + ALL: lambda n: n // 8 * 8 + 7 - n % 8,
    "v_mov_b32_dpp v3, v0 row_bcast:15 row_mask:0xa": lambda n: [UNTOUCHED, 15, UNTOUCHED, 47][n // 16],
    "v_mov_b32_dpp v3, v0 row_newbcast:5" + ALL: lambda n: n // 16 * 16 + 5,
    "v_add_u32_dpp v3, v0, v0 wave_shr:1" + ALL: lambda n: 2 * n - 1 if n else UNTOUCHED,
    "v_mov_b32_dpp v3, v0 wave_rol:1" + ALL: lambda n: (n + 1) % 64,
    "ds_swizzle_b32 v3, v0 offset:swizzle(BROADCAST,8,2)": lambda n: n // 8 * 8 + 2,
    "v_add_u32 v4, 4, v1; ds_permute_b32 v3, v4, v0": lambda n: (n - 1) % 64,
    "v_mbcnt_lo_u32_b32 v3, -1, 0; v_mbcnt_hi_u32_b32 v3, 1, v3": lambda n: min(n, 33),
    "v_writelane_b32 v3, 7, 40": lambda n: 7 if n == 40 else UNTOUCHED,
    "v_mov_b32_sdwa v3, v0 dst_sel:BYTE_3 dst_unused:UNUSED_PRESERVE": lambda n: n << 24 | 0xFFFFFF,
    "v_add_u16 v3, v0, v0": lambda n: 2 * n,
    "v_mad_u16 v3, v0, 2, 0": lambda n: 2 * n - 65536,
    "v_dot4_i32_i8 v3, v0, -2, 1": lambda n: 1 - 2 * n,
    "v_mov_b32 v4, 1; v_add_f32 v3, v4, v4": lambda n: 2,
    "v_mov_b32 v4, 1; s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; v_add_f32 v3, v4, v4": lambda n: 0,
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 3; v_cvt_f16_f32 v3, 1e9": lambda n: 0x7BFF,
    "v_mov_b32 v4, 1e9; v_mov_b32 v3, 0; v_cvt_pk_fp8_f32 v3, 1.0, v4": lambda n: 0x8040,
    # Triton 3.6 confuses the formats of a mixed product. Each sum here has four terms, an E5M2 2 times an E4M3 2.
    "v_mov_b64 v[4:5], 0x44; v_mov_b64 v[6:7], 0x48; v_mfma_f32_16x16x32_bf8_fp8 a[0:3], v[4:5], v[6:7], 0;"
    "v_accvgpr_read_b32 v3, a2; v_cvt_i32_f32 v3, v3": lambda n: 16,
    "s_mov_b32 s6, 1; s_set_gpr_idx_on s6, gpr_idx(SRC0); v_mov_b32 v3, v0; s_set_gpr_idx_off": lambda n: 4 * n,
    "s_mov_b32 s8, 5; s_mov_b32 m0, 2; s_movrels_b32 s9, s6; s_movreld_b32 s8, s9; v_mov_b32 v3, s10": lambda n: 5,
    BUFFER + "buffer_load_dwordx2 v[2:3], v1, s[8:11], 0 offen": lambda n: n + 1 if n < 5 else 0,
    "v_mov_b32 v4, 100; v_mov_b32 v5, 3; global_atomic_cmpswap v6, v1, v[4:5], s[4:5] sc0;"
    "global_load_dword v3, v1, s[4:5]": lambda n: 100 if n == 3 else n,
    "ds_write_b32 v1, v0; ds_cmpst_b32 v1, v0, v1; ds_add_rtn_u32 v3, v1, v0": lambda n: 4 * n,
    "ds_write2st64_b32 v1, v0, v1 offset1:1; ds_read_u8_d16_hi v3, v2": lambda n: 4 * n << 16,
    FLAT.format("shared", "v1") + "ds_read_b32 v3, v1": lambda n: n,
    FLAT.format("private", "8") + "scratch_load_dword v3, off, off offset:8": lambda n: n,
    "s_getpc_b64 s[6:7]; here: s_add_u32 s6, s6, there-here; s_addc_u32 s7, s7, 0; s_load_dword s8, s[6:7], -4;"
    "s_setpc_b64 s[6:7]; .long 77; there: s_waitcnt lgkmcnt(0); v_mov_b32 v3, s8": lambda n: 77,
}


@pytest.mark.parametrize("body", CASES, ids=range(len(CASES)))
def test_instruction(body):
    program = f"v_mov_b32 v3, {UNTOUCHED}; {body}; s_waitcnt vmcnt(0) lgkmcnt(0); global_store_dword v1, v3, s[4:5]"
    assert run_assembly(program, threads=64)[:64].tolist() == [CASES[body](lane) for lane in range(64)], body
