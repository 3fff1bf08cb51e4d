//! A table of the instructions that AVX2 and AVX-512 both have, each at its set's full width.

use iced_x86::Code;

/// How an instruction takes its operands. Unless it says otherwise, the last may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandForm {
    /// Whole vectors.
    Same,
    /// Two whole vectors, in either order.
    Commuting,
    /// Half a vector to a whole one.
    Widening,
    /// A whole vector to half of one.
    Narrowing,
    /// As `Narrowing`, from registers only.
    Extracting,
    /// Whole registers only.
    Registers,
    /// Three whole vectors, of which the second may be in memory.
    Blending,
}

#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub form: OperandForm,
    avx2: Code,
    avx512: Code,
}

impl Opcode {
    /// An instruction of one of the two sets.
    pub const fn only(form: OperandForm, code: Code) -> Self {
        Self { form, avx2: code, avx512: code }
    }

    pub fn code(self, avx512: bool) -> Code {
        if avx512 { self.avx512 } else { self.avx2 }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Special {
    /// `a * b + c`, by the 132, 213 or 231 form of these.
    Fma([Opcode; 3]),
    /// Stores a whole vector: past the caches, if its address is aligned.
    Stream,
    /// The quotients or remainders of 64-bit lanes, none of which may divide by zero or overflow.
    Divide { is_signed: bool, is_remainder: bool },
}

macro_rules! opcodes {
    ($($name:ident = $form:ident($avx2:ident, $avx512:ident);)*) => {
        $(pub const $name: Opcode =
            Opcode { form: OperandForm::$form, avx2: Code::$avx2, avx512: Code::$avx512 };)*
    };
}

opcodes! {
    ADD_F32 = Commuting(VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er);
    ADD_F64 = Commuting(VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er);
    SUB_F32 = Same(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er);
    SUB_F64 = Same(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er);
    MUL_F32 = Commuting(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er);
    MUL_F64 = Commuting(VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er);
    DIV_F32 = Same(VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er);
    DIV_F64 = Same(VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er);
    LESSER_F32 = Same(VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae);
    LESSER_F64 = Same(VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae);
    GREATER_F32 = Same(VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae);
    GREATER_F64 = Same(VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae);
    SQRT_F32 = Same(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er);
    SQRT_F64 = Same(VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er);
    ROUND_F32 = Same(VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae);
    COMPARE_F32 = Same(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae);
    FMA_132_F32 = Same(VEX_Vfmadd132ps_ymm_ymm_ymmm256, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er);
    FMA_213_F32 = Same(VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er);
    FMA_231_F32 = Same(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er);
    ROUND_F64 = Same(VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae);
    COMPARE_F64 = Same(VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae);
    FMA_132_F64 = Same(VEX_Vfmadd132pd_ymm_ymm_ymmm256, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er);
    FMA_213_F64 = Same(VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er);
    FMA_231_F64 = Same(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er);
    AND = Commuting(VEX_Vandps_ymm_ymm_ymmm256, EVEX_Vandps_zmm_k1z_zmm_zmmm512b32);
    OR = Commuting(VEX_Vorps_ymm_ymm_ymmm256, EVEX_Vorps_zmm_k1z_zmm_zmmm512b32);
    XOR = Commuting(VEX_Vxorps_ymm_ymm_ymmm256, EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32);
    ADD_32 = Commuting(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32);
    ADD_64 = Commuting(VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64);
    MUL_32 = Commuting(VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32);
    MUL_LOW_HALVES = Commuting(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64);
    MIN_I32 = Commuting(VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32);
    MIN_U32 = Commuting(VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32);
    MAX_I32 = Commuting(VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32);
    MAX_U32 = Commuting(VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32);
    SUB_32 = Same(VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32);
    SUB_64 = Same(VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64);
    SHL_32 = Same(VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32);
    SHL_64 = Same(VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64);
    SHR_U32 = Same(VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32);
    SHR_U64 = Same(VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64);
    SHR_I32 = Same(VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32);
    PERMUTE = Same(VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32);
    SHUFFLE = Same(VEX_Vpermilps_ymm_ymmm256_imm8, EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8);
    ABS_I32 = Same(VEX_Vpabsd_ymm_ymmm256, EVEX_Vpabsd_zmm_k1z_zmmm512b32);
    I32_TO_F32 = Same(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er);
    F32_TO_I32 = Same(VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae);
    I32_TO_F64 = Widening(VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er);
    F32_TO_F64 = Widening(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae);
    I32_TO_64 = Widening(VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256);
    U32_TO_64 = Widening(VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256);
    U16_TO_32 = Widening(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
    F16_TO_F32 = Widening(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
    F64_TO_I32 = Narrowing(VEX_Vcvttpd2dq_xmm_ymmm256, EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae);
    F64_TO_F32 = Narrowing(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er);
    F32_TO_F16 = Extracting(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
    BROADCAST_32 = Same(VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
    BROADCAST_64 = Same(VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64);
    LOAD_BYTES = Same(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128);
    LOAD_BYTES_HALF = Narrowing(VEX_Vpmovzxbd_xmm_xmmm32, EVEX_Vpmovzxbd_ymm_k1z_xmmm64);
    LOAD_SHORTS_HALF = Narrowing(VEX_Vpmovzxwd_xmm_xmmm64, EVEX_Vpmovzxwd_ymm_k1z_xmmm128);
    FIRST_32 = Extracting(VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm);
    XOR_LOW = Commuting(VEX_Vpxor_xmm_xmm_xmmm128, EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32);
    INSERT_8 = Same(VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8);
    INSERT_16 = Same(VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8);
    INSERT_32 = Same(VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8);
    INSERT_64 = Same(VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8);
    INSERT_LOW = Same(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8);
    INSERT_HALF = Same(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8);
    COPY = Same(VEX_Vmovaps_ymm_ymmm256, EVEX_Vmovaps_zmm_k1z_zmmm512);
    LOAD = Same(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512);
    LOAD_HALF = Narrowing(VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_ymm_k1z_ymmm256);
    STORE = Extracting(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm);
    STREAM = Extracting(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm);
    STORE_HALF = Extracting(VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_ymmm256_k1z_ymm);
    STORE_FIRST_32 = Extracting(VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm);
    STORE_FIRST_64 = Extracting(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm);
}
