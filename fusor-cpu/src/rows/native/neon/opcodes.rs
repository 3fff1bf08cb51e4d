//! A table of the instructions. Each `size` is in bytes: of a lane, or of what is loaded or stored.

/// An instruction but for its registers, which have the same places in all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(u32);

impl Opcode {
    /// The result or what is stored, and then up to three operands.
    pub fn with(self, registers: &[usize]) -> u32 {
        registers
            .iter()
            .zip([0, 5, 16, 10])
            .fold(self.0, |word, (&number, place)| word | (number as u32) << place)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Special {
    /// `a * b + c`, which overwrites `c`.
    Fma(Opcode),
    /// `if mask { a } else { b }`, which overwrites one of the three.
    Select,
    /// An instruction on general registers, for each pair of lanes of `size`.
    Lanewise {
        opcode: Opcode,
        size: usize,
    },
    /// Converts one 64-bit lane to an `f32` in the first lane, by way of a general register.
    ToSingle {
        opcode: Opcode,
        lane: usize,
    },
    /// Moves the lower half of a vector to the register that a slow path is skipped by.
    Test,
    /// One word of `size` in every lane.
    LoadCopies {
        size: usize,
    },
    /// Adjacent elements of `size`, of which bytes and shorts become words. Absent lanes are zero.
    Load {
        size: usize,
        is_partial: bool,
    },
    /// The first `lanes`.
    Store {
        size: usize,
        lanes: usize,
    },
    /// The lanes of the last, partial vector.
    StorePartial {
        size: usize,
    },
    Prefetch,
}

/// When a jump or a selection is taken. Comparisons are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    NotEqual = 1,
    Below = 3,
    BelowOrEqual = 9,
}

/// The width of a lane, as most instructions take it.
fn log(size: usize) -> usize {
    size.ilog2() as usize
}

/// The same for floats.
fn double(size: usize) -> usize {
    size / 8
}

/// A lane and its size in one field.
fn element(size: usize, lane: usize) -> usize {
    (2 * lane + 1) * size
}

fn field<T: From<u32>>(value: usize) -> T {
    (value as u32).into()
}

/// The fields are those of Arm's manual, from the highest bit down. Registers are left at 0.
macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident($($parameter:ident),*) =
        $group:ident::$class:ident::$encoding:ident($($field:expr),*);)*) => {
        $($(#[$doc])* pub fn $name($($parameter: usize),*) -> Opcode {
            Opcode(aarchmrs_instructions::A64::$group::$class::$encoding::$encoding($(field($field)),*).unpack())
        })*
    };
}

opcodes! {
    fadd(size) = simd_dp::asimdsame::FADD_asimdsame_only(1, double(size), 0, 0, 0);
    fsub(size) = simd_dp::asimdsame::FSUB_asimdsame_only(1, double(size), 0, 0, 0);
    fmul(size) = simd_dp::asimdsame::FMUL_asimdsame_only(1, double(size), 0, 0, 0);
    fdiv(size) = simd_dp::asimdsame::FDIV_asimdsame_only(1, double(size), 0, 0, 0);
    fmla(size) = simd_dp::asimdsame::FMLA_asimdsame_only(1, double(size), 0, 0, 0);
    fmax(size) = simd_dp::asimdsame::FMAX_asimdsame_only(1, double(size), 0, 0, 0);
    fcmeq(size) = simd_dp::asimdsame::FCMEQ_asimdsame_only(1, double(size), 0, 0, 0);
    fcmgt(size) = simd_dp::asimdsame::FCMGT_asimdsame_only(1, double(size), 0, 0, 0);
    fcmge(size) = simd_dp::asimdsame::FCMGE_asimdsame_only(1, double(size), 0, 0, 0);
    fneg(size) = simd_dp::asimdmisc::FNEG_asimdmisc_R(1, double(size), 0, 0);
    fabs(size) = simd_dp::asimdmisc::FABS_asimdmisc_R(1, double(size), 0, 0);
    fsqrt(size) = simd_dp::asimdmisc::FSQRT_asimdmisc_R(1, double(size), 0, 0);
    frintn(size) = simd_dp::asimdmisc::FRINTN_asimdmisc_R(1, double(size), 0, 0);
    frintm(size) = simd_dp::asimdmisc::FRINTM_asimdmisc_R(1, double(size), 0, 0);
    frintp(size) = simd_dp::asimdmisc::FRINTP_asimdmisc_R(1, double(size), 0, 0);
    frintz(size) = simd_dp::asimdmisc::FRINTZ_asimdmisc_R(1, double(size), 0, 0);
    fcvtzs(size) = simd_dp::asimdmisc::FCVTZS_asimdmisc_R(1, double(size), 0, 0);
    fcvtzu(size) = simd_dp::asimdmisc::FCVTZU_asimdmisc_R(1, double(size), 0, 0);
    scvtf(size) = simd_dp::asimdmisc::SCVTF_asimdmisc_R(1, double(size), 0, 0);
    ucvtf(size) = simd_dp::asimdmisc::UCVTF_asimdmisc_R(1, double(size), 0, 0);

    add(size) = simd_dp::asimdsame::ADD_asimdsame_only(1, log(size), 0, 0, 0);
    sub(size) = simd_dp::asimdsame::SUB_asimdsame_only(1, log(size), 0, 0, 0);
    mul_32() = simd_dp::asimdsame::MUL_asimdsame_only(1, 2, 0, 0, 0);
    smin_32() = simd_dp::asimdsame::SMIN_asimdsame_only(1, 2, 0, 0, 0);
    smax_32() = simd_dp::asimdsame::SMAX_asimdsame_only(1, 2, 0, 0, 0);
    umin_32() = simd_dp::asimdsame::UMIN_asimdsame_only(1, 2, 0, 0, 0);
    umax_32() = simd_dp::asimdsame::UMAX_asimdsame_only(1, 2, 0, 0, 0);
    umaxp_32() = simd_dp::asimdsame::UMAXP_asimdsame_only(1, 2, 0, 0, 0);
    /// The 64-bit products of the lower half of the 32-bit lanes, or with 1 of the upper.
    umull_32(half) = simd_dp::asimddiff::UMULL_asimddiff_L(half, 2, 0, 0, 0);
    neg(size) = simd_dp::asimdmisc::NEG_asimdmisc_R(1, log(size), 0, 0);
    abs(size) = simd_dp::asimdmisc::ABS_asimdmisc_R(1, log(size), 0, 0);
    cmeq(size) = simd_dp::asimdsame::CMEQ_asimdsame_only(1, log(size), 0, 0, 0);
    cmgt(size) = simd_dp::asimdsame::CMGT_asimdsame_only(1, log(size), 0, 0, 0);
    cmge(size) = simd_dp::asimdsame::CMGE_asimdsame_only(1, log(size), 0, 0, 0);
    cmhi(size) = simd_dp::asimdsame::CMHI_asimdsame_only(1, log(size), 0, 0, 0);
    cmhs(size) = simd_dp::asimdsame::CMHS_asimdsame_only(1, log(size), 0, 0, 0);
    sshl(size) = simd_dp::asimdsame::SSHL_asimdsame_only(1, log(size), 0, 0, 0);
    ushl(size) = simd_dp::asimdsame::USHL_asimdsame_only(1, log(size), 0, 0, 0);
    shl(size, count) = simd_dp::asimdshf::SHL_asimdshf_R(1, size + count / 8, count % 8, 0, 0);
    sshr(size, count) = simd_dp::asimdshf::SSHR_asimdshf_R(1, (16 * size - count) / 8, (16 * size - count) % 8, 0, 0);
    ushr(size, count) = simd_dp::asimdshf::USHR_asimdshf_R(1, (16 * size - count) / 8, (16 * size - count) % 8, 0, 0);

    and() = simd_dp::asimdsame::AND_asimdsame_only(1, 0, 0, 0);
    orr() = simd_dp::asimdsame::ORR_asimdsame_only(1, 0, 0, 0);
    eor() = simd_dp::asimdsame::EOR_asimdsame_only(1, 0, 0, 0);
    not() = simd_dp::asimdmisc::NOT_asimdmisc_R(1, 0, 0);
    bsl() = simd_dp::asimdsame::BSL_asimdsame_only(1, 0, 0, 0);
    bit() = simd_dp::asimdsame::BIT_asimdsame_only(1, 0, 0, 0);
    bif() = simd_dp::asimdsame::BIF_asimdsame_only(1, 0, 0, 0);
    zero() = simd_dp::asimdimm::MOVI_asimdimm_D2_d(0, 0, 0, 0, 0, 0, 0, 0, 0);

    // These widen the lower half of a vector, or narrow into it. The size is that of the narrow lanes.
    sxtl(size) = simd_dp::asimdshf::SSHLL_asimdshf_L(0, size, 0, 0, 0);
    uxtl(size) = simd_dp::asimdshf::USHLL_asimdshf_L(0, size, 0, 0, 0);
    fcvtl(size) = simd_dp::asimdmisc::FCVTL_asimdmisc_L(0, size / 4, 0, 0);
    fcvtn(size) = simd_dp::asimdmisc::FCVTN_asimdmisc_N(0, size / 4, 0, 0);
    xtn(size) = simd_dp::asimdmisc::XTN_asimdmisc_N(0, log(size), 0, 0);
    sqxtn(size) = simd_dp::asimdmisc::SQXTN_asimdmisc_N(0, log(size), 0, 0);
    uqxtn(size) = simd_dp::asimdmisc::UQXTN_asimdmisc_N(0, log(size), 0, 0);

    ext(bytes) = simd_dp::asimdext::EXT_asimdext_only(1, 0, bytes, 0, 0);
    rev64_32() = simd_dp::asimdmisc::REV64_asimdmisc_R(1, 2, 0, 0);
    uzp2_32() = simd_dp::asimdperm::UZP2_asimdperm_only(1, 2, 0, 0, 0);
    zip1_32() = simd_dp::asimdperm::ZIP1_asimdperm_only(1, 2, 0, 0, 0);

    // Between vectors and general registers.
    dup(size) = simd_dp::asimdins::DUP_asimdins_DR_r(1, size, 0, 0);
    ins(size, lane) = simd_dp::asimdins::INS_asimdins_IR_r(element(size, lane), 0, 0);
    umov_32(lane) = simd_dp::asimdins::UMOV_asimdins_W_w(element(4, lane), 0, 0);
    umov_64(lane) = simd_dp::asimdins::UMOV_asimdins_X_x(lane, 0, 0);
    scvtf_single() = simd_dp::float2int::SCVTF_S64_float2int(0, 0);
    ucvtf_single() = simd_dp::float2int::UCVTF_S64_float2int(0, 0);

    // Loads and stores of vectors. An `offset` counts whole accesses, and `words` count from the instruction.
    ldr_q(offset) = ldst::ldst_pos::LDR_Q_ldst_pos(offset, 0, 0);
    ldr_d(offset) = ldst::ldst_pos::LDR_D_ldst_pos(offset, 0, 0);
    ldr_s(offset) = ldst::ldst_pos::LDR_S_ldst_pos(offset, 0, 0);
    ldr_h(offset) = ldst::ldst_pos::LDR_H_ldst_pos(offset, 0, 0);
    str_q(offset) = ldst::ldst_pos::STR_Q_ldst_pos(offset, 0, 0);
    str_d(offset) = ldst::ldst_pos::STR_D_ldst_pos(offset, 0, 0);
    str_s(offset) = ldst::ldst_pos::STR_S_ldst_pos(offset, 0, 0);
    ldr_q_literal(words) = ldst::loadlit::LDR_Q_loadlit(words, 0);
    ld1r(size) = ldst::asisdlso::LD1R_asisdlso_R1(1, log(size), 0, 0);
    ld1_8(lane) = ldst::asisdlso::LD1_asisdlso_B1_1b(lane / 8, lane / 4 % 2, lane % 4, 0, 0);
    ld1_16(lane) = ldst::asisdlso::LD1_asisdlso_H1_1h(lane / 4, lane / 2 % 2, lane % 2, 0, 0);
    ld1_32(lane) = ldst::asisdlso::LD1_asisdlso_S1_1s(lane / 2, lane % 2, 0, 0);
    ld1_64(lane) = ldst::asisdlso::LD1_asisdlso_D1_1d(lane, 0, 0);
    st1_32(lane) = ldst::asisdlso::ST1_asisdlso_S1_1s(lane / 2, lane % 2, 0, 0);
    st1_64(lane) = ldst::asisdlso::ST1_asisdlso_D1_1d(lane, 0, 0);
    /// In place of the first register it takes [`INTO_SECOND_CACHE`].
    prfm(offset) = ldst::ldst_pos::PRFM_P_ldst_pos(offset, 0, 0);

    // General registers.
    ldr_x(offset) = ldst::ldst_pos::LDR_64_ldst_pos(offset, 0, 0);
    str_x(offset) = ldst::ldst_pos::STR_64_ldst_pos(offset, 0, 0);
    movz(number) = dpimm::movewide::MOVZ_64_movewide(0, number, 0);
    add_number(number) = dpimm::addsub_imm::ADD_64_addsub_imm(0, number, 0, 0);
    subs_number(number) = dpimm::addsub_imm::SUBS_64S_addsub_imm(0, number, 0, 0);
    low_bits(count) = dpimm::bitfield::UBFM_64M_bitfield(0, count - 1, 0, 0);
    lsr(count) = dpimm::bitfield::UBFM_64M_bitfield(count, 63, 0, 0);
    /// The second operand is multiplied by `scale`, a power of two.
    add_x(scale) = dpreg::addsub_shift::ADD_64_addsub_shift(0, 0, log(scale), 0, 0);
    subs_x() = dpreg::addsub_shift::SUBS_64_addsub_shift(0, 0, 0, 0, 0);
    madd_x() = dpreg::dp_3src::MADD_64A_dp_3src(0, 0, 0, 0);
    mul_x() = dpreg::dp_3src::MADD_64A_dp_3src(0, 31, 0, 0);
    sdiv_w() = dpreg::dp_2src::SDIV_32_dp_2src(0, 0, 0);
    udiv_w() = dpreg::dp_2src::UDIV_32_dp_2src(0, 0, 0);
    sdiv_x() = dpreg::dp_2src::SDIV_64_dp_2src(0, 0, 0);
    udiv_x() = dpreg::dp_2src::UDIV_64_dp_2src(0, 0, 0);
    csel(condition) = dpreg::condsel::CSEL_64_condsel(0, condition, 0, 0);

    b(words) = control::branch_imm::B_only_branch_imm(words);
    b_if(words, condition) = control::condbranch::B_only_condbranch(words, condition);
    cbz(words) = control::compbranch::CBZ_64_compbranch(words, 0);
    ret() = control::branch_reg::RET_64R_branch_reg(30);
}

/// `PLDL2KEEP`.
pub const INTO_SECOND_CACHE: usize = 2;

/// Loads one lane, and keeps the others.
pub fn ld1(size: usize, lane: usize) -> Opcode {
    [ld1_8, ld1_16, ld1_32, ld1_64][log(size)](lane)
}

/// Moves one lane to a general register, with zeros above it.
pub fn umov(size: usize, lane: usize) -> Opcode {
    if size == 8 { umov_64(lane) } else { umov_32(lane) }
}
