//! Archives of named members, and files that a device cannot hold as they are.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
