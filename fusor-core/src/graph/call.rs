//! Which line of the user's program is being recorded, so that a profile can name it.

use std::cell::Cell;

use crate::error::UNNAMED;
use crate::ir::Site;

thread_local! {
    static CURRENT: Cell<Option<Site>> = const { Cell::new(None) };
    static NAME: Cell<&'static str> = const { Cell::new(UNNAMED) };
}

/// The outermost call of a public operation. What is recorded while it lives is from its caller's line.
#[must_use]
pub struct Call {
    outer: Option<Site>,
}

impl Call {
    /// Begins a call from the caller's line, unless another is under way.
    #[inline]
    #[track_caller]
    pub fn enter() -> Self {
        let outer = CURRENT.get();
        CURRENT.set(outer.or(Some(std::panic::Location::caller())));
        Self { outer }
    }

    /// As [`enter`](Self::enter), for an operation that may fail.
    #[inline]
    #[track_caller]
    pub fn of(name: &'static str) -> Self {
        let call = Self::enter();
        if call.outer.is_none() {
            NAME.set(name);
        }
        call
    }

    /// Has what is recorded be from `site`, whichever call is under way.
    pub fn at(site: Option<Site>) -> Self {
        Self { outer: CURRENT.replace(site) }
    }

    /// The name of the fallible operation under way, for an error that comes after it has returned.
    pub fn name() -> &'static str {
        NAME.get()
    }

    /// The line of the call under way.
    #[inline]
    pub fn site() -> Option<Site> {
        CURRENT.get()
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}
