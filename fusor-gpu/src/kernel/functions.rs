//! Transcendental functions.

use fusor_core::op::{Function, Function2};

use super::ir::Native;
use super::{Builder, Val};

impl Builder {
    /// See [`Function`].
    pub fn function<'k>(&'k self, function: Function, a: Val<'k>) -> Val<'k> {
        self.native(Native::Function(function), a.ty(), &[a])
    }

    /// See [`Function2`].
    pub fn function2<'k>(&'k self, function: Function2, a: Val<'k>, b: Val<'k>) -> Val<'k> {
        self.native(Native::Function2(function), a.ty(), &[a, a.like(b)])
    }
}
