//! A function as a list of primitive steps, for the code generators.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::primitives::{Primitives, Real};
use crate::ir::{Binary, MathFn, MathFn2, RegisterType, Unary};

/// The position of a step in [`MathSteps::steps`], which names its value.
pub type Id = usize;

/// What a device's compiler promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// [`Step::Fma`] rounds once, and nothing is contracted or reassociated.
    Ieee,
    /// As WGSL: neither is promised. The list is longer, and holds [`Step::Opaque`].
    Loose,
}

/// One operation. Its type is the function's float, the unsigned integer of that width, or `Bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The function's first (0) or second (1) operand.
    Operand(usize),
    /// The bits of a float, which may be infinite or NaN, or of an integer.
    Constant(u64),
    /// `Neg`, `Abs`, `Sqrt`, `Floor`, `Trunc`, `Round` and `IsNan` of a float; `Not` of a mask;
    /// `Bitcast` between the float and the integer.
    Unary(Unary, Id),
    /// `Add`, `Sub`, `Mul`, `Div`, `Eq`, `Lt` and `Le` of floats; `And` and `Or` of masks; `Add`, `Sub`,
    /// `And`, `Or` and `Xor` of integers, and `Shl` and `Shr` by a `Constant` less than the width.
    Binary(Binary, Id, Id),
    /// `a * b + c`.
    Fma(Id, Id, Id),
    /// `if a < b { a } else { b }` of floats, as x86's `minps`.
    Lesser(Id, Id),
    /// `if a > b { a } else { b }` of floats, as x86's `maxps`.
    Greater(Id, Id),
    /// `if mask { a } else { b }` of floats.
    Select(Id, Id, Id),
    /// The same float, which the device's compiler must not see through: for example, its bits
    /// XORed with a zero known only at run time. Only in [`Arithmetic::Loose`].
    Opaque(Id),
}

/// A function in SSA form, with common steps merged.
#[derive(Clone, Debug)]
pub struct MathSteps {
    /// Each step with the type of its value. Operands come first, and a step uses only earlier ones.
    pub steps: Vec<(Step, RegisterType)>,
    /// The result, in every lane that does not need the slow path.
    pub result: Id,
    /// The steps that few operands need.
    pub slow: Option<SlowPath>,
}

/// The tail of a [`MathSteps`], which can be skipped when no lane needs it.
#[derive(Clone, Copy, Debug)]
pub struct SlowPath {
    /// The mask of the lanes that need it.
    pub needed: Id,
    /// Its first step. It runs to the end of the list, and may use any step before it.
    pub start: Id,
    /// The last step, `Select(needed, _, steps.result)`, which is right in every lane.
    pub result: Id,
}

/// The steps of `function` for `ty`, which is `F32` or `F64`.
pub fn expand(function: MathFn, ty: RegisterType, arithmetic: Arithmetic) -> &'static MathSteps {
    static EXPANDED: [Variants; MathFn::ALL.len()] = [const { Variants::new() }; _];
    EXPANDED[function as usize].get(ty, arithmetic, 1, || match ty {
        RegisterType::F64 => super::function::<Recorder<true>>(function, Real(0)),
        _ => super::function::<Recorder<false>>(function, Real(0)),
    })
}

/// As [`expand`], for two operands.
pub fn expand2(function: MathFn2, ty: RegisterType, arithmetic: Arithmetic) -> &'static MathSteps {
    static EXPANDED: [Variants; MathFn2::ALL.len()] = [const { Variants::new() }; _];
    EXPANDED[function as usize].get(ty, arithmetic, 2, || match ty {
        RegisterType::F64 => super::function2::<Recorder<true>>(function, Real(0), Real(1)),
        _ => super::function2::<Recorder<false>>(function, Real(0), Real(1)),
    })
}

/// One function's lists of steps, by width and arithmetic.
struct Variants([[OnceCell<MathSteps>; 2]; 2]);

impl Variants {
    const fn new() -> Self {
        Self([const { [const { OnceCell::new() }; 2] }; 2])
    }

    fn get(
        &self,
        ty: RegisterType,
        arithmetic: Arithmetic,
        operands: usize,
        record: impl Fn() -> Ending,
    ) -> &MathSteps {
        assert!(ty.is_float(), "functions are of floats, not {ty:?}");
        self.0[usize::from(ty == RegisterType::F64)][arithmetic as usize].get_or_init(|| {
            with_tape(|tape| {
                *tape = Tape { ieee: arithmetic == Arithmetic::Ieee, operands, ..Tape::default() }
            });
            for operand in 0..operands {
                push(Step::Operand(operand), ty);
            }
            let (result, slow) = record();
            MathSteps { steps: with_tape(std::mem::take).steps, result, slow }
        })
    }
}

type Ending = (Id, Option<SlowPath>);

#[derive(Default)]
struct Tape {
    steps: Vec<(Step, RegisterType)>,
    known: FxHashMap<(Step, RegisterType), Id>,
    ieee: bool,
    operands: usize,
}

thread_local! {
    // Operators take no context, so the list being recorded belongs to the thread.
    // It is empty between functions and has no destructor, so other thread-locals' destructors can use it.
    static TAPE: RefCell<ManuallyDrop<Tape>> = RefCell::default();
}

fn with_tape<R>(work: impl FnOnce(&mut Tape) -> R) -> R {
    TAPE.with_borrow_mut(|tape| work(tape))
}

fn push(step: Step, ty: RegisterType) -> Id {
    with_tape(|tape| {
        *tape.known.entry((step, ty)).or_insert_with(|| {
            tape.steps.push((step, ty));
            tape.steps.len() - 1
        })
    })
}

#[derive(Clone, Copy)]
struct Recorder<const DOUBLE: bool>;

impl<const DOUBLE: bool> Recorder<DOUBLE> {
    const FLOAT: RegisterType = if DOUBLE { RegisterType::F64 } else { RegisterType::F32 };
    const BITS: RegisterType = if DOUBLE { RegisterType::U64 } else { RegisterType::U32 };

    /// A loose compiler may drop a NaN in a clamp or a comparison, so it is put back at the end.
    /// Functions of two operands test for NaN themselves.
    fn keeping_nan(value: Id) -> Id {
        if with_tape(|tape| !tape.ieee && tape.operands == 1) {
            Self::select(Self::is_nan(0), 0, value)
        } else {
            value
        }
    }
}

// The definitions have thousands of steps, and inlining these into them takes seconds to compile.
impl<const DOUBLE: bool> Primitives for Recorder<DOUBLE> {
    type Float = Id;
    type Bits = Id;
    type Mask = Id;
    type Output = Ending;
    const DOUBLE: bool = DOUBLE;

    one_liners! { #[inline(never)]:
        fn ieee() -> bool = with_tape(|tape| tape.ieee);
        fn constant_bits(value: u64) -> Id =
            push(Step::Constant(if DOUBLE { value } else { value & 0xffff_ffff }), Self::BITS);
        fn unary(op: Unary, a: Id) -> Id = push(Step::Unary(op, a), Self::FLOAT);
        fn binary(op: Binary, a: Id, b: Id) -> Id = push(Step::Binary(op, a, b), Self::FLOAT);
        fn fma(a: Id, b: Id, c: Id) -> Id = push(Step::Fma(a, b, c), Self::FLOAT);
        fn lesser(a: Id, b: Id) -> Id = push(Step::Lesser(a, b), Self::FLOAT);
        fn greater(a: Id, b: Id) -> Id = push(Step::Greater(a, b), Self::FLOAT);
        fn opaque(a: Id) -> Id = if Self::ieee() { a } else { push(Step::Opaque(a), Self::FLOAT) };
        fn compare(op: Binary, a: Id, b: Id) -> Id = push(Step::Binary(op, a, b), RegisterType::Bool);
        fn is_nan(a: Id) -> Id = push(Step::Unary(Unary::IsNan, a), RegisterType::Bool);
        fn logic(op: Binary, a: Id, b: Id) -> Id = push(Step::Binary(op, a, b), RegisterType::Bool);
        fn not(a: Id) -> Id = push(Step::Unary(Unary::Not, a), RegisterType::Bool);
        fn select(mask: Id, a: Id, b: Id) -> Id = push(Step::Select(mask, a, b), Self::FLOAT);
        fn from_bits(a: Id) -> Id = push(Step::Unary(Unary::Bitcast(Self::FLOAT), a), Self::FLOAT);
        fn integer(op: Binary, a: Id, b: Id) -> Id = push(Step::Binary(op, a, b), Self::BITS);
        fn shift(op: Binary, a: Id, count: u32) -> Id =
            Self::integer(op, a, Self::constant_bits(count.into()));
    }

    #[inline(never)]
    fn constant(value: f64) -> Id {
        let bits = if DOUBLE { value.to_bits() } else { (value as f32).to_bits().into() };
        push(Step::Constant(bits), Self::FLOAT)
    }

    #[inline(never)]
    fn to_bits(a: Id) -> Id {
        match with_tape(|tape| tape.steps[a].0) {
            Step::Constant(bits) => Self::constant_bits(bits),
            _ => push(Step::Unary(Unary::Bitcast(Self::BITS), a), Self::BITS),
        }
    }

    fn always(value: Id) -> Ending {
        (Self::keeping_nan(value), None)
    }

    fn rarely(needed: Id, fast: Id, slow: impl FnOnce() -> Id) -> Ending {
        let fast = Self::keeping_nan(fast);
        let start = with_tape(|tape| tape.steps.len());
        let result = Self::select(needed, Self::keeping_nan(slow()), fast);
        (fast, Some(SlowPath { needed, start, result }))
    }
}
