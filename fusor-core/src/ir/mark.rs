//! Marks, which give values another derivative than that of their own instructions.
//!
//! A complex `exp` is twenty real instructions, with branches for overflow. Its mark says "differentiate this as
//! `exp` of that". The planner drops every mark, and with it whatever only the mark reads.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Callee, Op};

/// An instruction whose results are its first operands. Their derivative comes from its other operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// They have none.
    Constant,
    /// That of this operation on the others. A call is then computed again, and nothing within it is kept.
    Like(Op),
    /// That of a clamped shift of the other, of which only the part inside is ever shown.
    #[allow(missing_docs, reason = "they are those of `Op::Shifted`")]
    Padded { axis: usize, start: isize },
    /// None is known for what this names, so asking for one is an error.
    Missing(&'static str),
    /// A user's.
    Custom(CustomRule),
}

/// A derivative that a user has written. Its mark's other operands are the inputs, and then the captures.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CustomRule {
    /// It takes the inputs, the outputs, the tangents or cotangents, and the captures.
    pub rule: Arc<Callee>,
    /// Whether it takes the outputs' cotangents to the inputs', and not the inputs' tangents to the outputs'.
    pub is_reverse: bool,
    /// The number of inputs.
    pub inputs: usize,
    /// What a higher layer needs to report the rule's failed checks.
    pub checks: Attachment,
}

/// Data that follows from what it is attached to, so that all compare equal.
#[derive(Clone, Debug)]
pub struct Attachment(pub Arc<dyn Any + Send + Sync>);

impl PartialEq for Attachment {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Attachment {}

impl Hash for Attachment {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant => f.write_str("stop_gradient"),
            Self::Missing(_) => f.write_str("no_derivative"),
            Self::Like(op) => write!(f, "like[{op}]"),
            Self::Padded { axis, start } => write!(f, "padded[axis {axis} from {start}]"),
            Self::Custom(own) => f.write_str(if own.is_reverse { "custom_vjp" } else { "custom_jvp" }),
        }
    }
}
