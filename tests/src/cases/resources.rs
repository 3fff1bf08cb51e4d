//! Running out of memory, ending threads and forking: each is an error, never an abort.

use crate::prelude::*;

pub const CASES: &[Case] = cases![];
