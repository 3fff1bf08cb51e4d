//! A user's kernel, which on the CPU is a closure over slices.

use std::sync::{Arc, Weak};

use fusor_core::Result;
use fusor_core::ir::{HostCall, HostFunction, KernelCall, Type};
use fusor_core::runtime::{KernelReport, Launch, Prepared};

use super::report;
use crate::backend::address;

pub(super) fn prepare(call: &KernelCall, arrays: &[Type]) -> Option<Box<dyn Prepared>> {
    let function = Arc::downgrade(&call.closure.as_ref()?.0);
    Some(Box::new(Closure {
        function,
        arrays: arrays.to_vec(),
        inputs: call.inputs(),
        started: call.started.clone(),
    }))
}

struct Closure {
    /// The graph holds it for as long as a call is pending.
    function: Weak<HostFunction>,
    arrays: Vec<Type>,
    inputs: usize,
    started: Vec<usize>,
}

impl Prepared for Closure {
    unsafe fn launch(&self, Launch { buffers, scalars, .. }: Launch<'_>) -> Result<()> {
        let shapes = self.arrays.iter().map(|array| &array.shape[..]).collect();
        let mut call = HostCall { shapes, inputs: Vec::new(), outputs: Vec::new(), scalars };
        for (binding, array) in buffers.iter().zip(&self.arrays) {
            if call.inputs.len() < self.inputs {
                // SAFETY: the binding holds the array, and nothing writes to an input.
                call.inputs.push(unsafe { std::slice::from_raw_parts(address(binding), array.bytes()) });
                continue;
            }
            // SAFETY: the binding holds the array, and nothing else uses an output meanwhile.
            let output = unsafe { std::slice::from_raw_parts_mut(address(binding), array.bytes()) };
            // The closure gets typed slices, which must hold valid values.
            if !self.started.contains(&call.outputs.len()) {
                output.fill(0);
            }
            call.outputs.push(Some(output));
        }
        self.function.upgrade().expect("a pending call holds its closure")(call)
    }

    fn describe(&self) -> Vec<KernelReport> {
        report("your closure".into())
    }
}
