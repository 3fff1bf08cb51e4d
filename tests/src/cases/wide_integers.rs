//! 64-bit integers, which some devices hold as pairs of words.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
