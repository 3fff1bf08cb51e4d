//! Launches and submissions that stay short, small and checked.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
