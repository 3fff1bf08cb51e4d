//! The switch that stops at the first NaN or infinity.
//!
//! While it is on, each public operation has its result checked: at once, or if that is traced, at the outermost
//! call. A derivative checks each operation's cotangents and tangents in the same way.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use fusor_core::graph::Call;
use fusor_core::ir::Site;
use fusor_core::{Result, error};

use super::tracing::Status;
use crate::Tensor;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The operation that each line has been seen to call.
static NAMES: Mutex<BTreeMap<Site, &'static str>> = Mutex::new(BTreeMap::new());

pub fn set_check_finite(is_on: bool) {
    IS_ON.store(is_on, Relaxed);
}

#[inline]
pub fn is_checking_finite() -> bool {
    IS_ON.load(Relaxed)
}

impl Tensor {
    /// Checks the result of the public operation under way, unless that has computed nothing.
    #[cold]
    pub fn check_result(&self, call: &'static str) -> Result<()> {
        Call::site().map(|site| NAMES.lock().unwrap_or_else(PoisonError::into_inner).insert(site, call));
        if self.node.splat_element().is_some() { Ok(()) } else { self.check_finite(call, "its result") }
    }

    /// Checks what the derivative of an operation gives, under that operation's line.
    pub(crate) fn check_derivative(&self) -> Result<()> {
        let name = |site| NAMES.lock().unwrap_or_else(PoisonError::into_inner).get(site).copied();
        self.check_finite(Call::site().and_then(name).unwrap_or(error::UNNAMED), "its derivative")
    }

    fn check_finite(&self, call: &'static str, what: &'static str) -> Result<()> {
        if !self.dtype().is_inexact() || self.is_empty() {
            return Ok(());
        }
        // Left pending, each result would be computed again for every later check.
        self.evaluate()?;
        let (axes, site) = (self.all_axes(), Call::site());
        let explain = move |has_nan: i64| {
            let found = if has_nan == 0 { "an infinity" } else { "a NaN" };
            let place = site.map(|site| format!(", at {site}")).unwrap_or_default();
            error::named(call, error::not_finite(error::UNNAMED, format_args!("{what} has {found}{place}")))
        };
        Status::of(&!self.is_finite().all(&axes)?, &self.is_nan().any(&axes)?, explain)?.settle()
    }
}
