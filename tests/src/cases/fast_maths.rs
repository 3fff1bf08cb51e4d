//! Drivers that compile with fast maths.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
