//! Unusual drivers, and other libraries in the process.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
