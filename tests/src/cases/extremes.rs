//! Composites of huge, tiny, non-finite and constant inputs.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
