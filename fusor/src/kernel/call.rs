//! One call of a user's kernel: its arguments, its run and its results.

use std::fmt;
use std::sync::Arc;

use fusor_core::graph::{Node, run_now};
use fusor_core::ir::{Grid, KernelCall, TaskOp, Type};
use fusor_core::{error, runtime};
use fusor_ops::Tensor;

use super::ParameterRole::{self, Input, Output, Scalar};
use super::{Dialect, Kernel, OP, Parameter, Signature};
use crate::args::{Dims, Shape};
use crate::{Array, Device, Element, Result};

/// What was given for one parameter. Only an output can be a shape alone.
enum Given {
    Tensor(Tensor),
    Shape(Dims),
}

/// A call of a [`Kernel`] being put together. Mistakes show at [`run`](Self::run).
#[must_use]
pub struct Call {
    kernel: Kernel,
    device: runtime::Device,
    /// Each argument with its parameter's name, or the first mistake.
    arguments: Result<Vec<(String, Given)>>,
    grid: Option<[Dims; 2]>,
}

impl Call {
    pub(super) fn new(kernel: Kernel, device: &Device) -> Self {
        Self { kernel, device: device.0, arguments: Ok(Vec::new()), grid: None }
    }

    fn give(mut self, name: &str, role: ParameterRole, given: Given) -> Self {
        let tensor = if let Given::Tensor(tensor) = &given { Some(tensor.clone()) } else { None };
        self.arguments = self.arguments.and_then(|mut arguments| {
            self.kernel.signature.find(name, role, tensor.as_ref().map(Tensor::dtype))?;
            tensor.iter().try_for_each(|tensor| self.device.check_same(OP, tensor.device()))?;
            if arguments.iter().any(|(earlier, _)| earlier == name) {
                return Err(self.kernel.signature.invalid(format_args!("{name:?} is given twice")));
            }
            arguments.push((name.into(), given));
            Ok(arguments)
        });
        self
    }

    /// Gives an input. It may be pending, or any view.
    pub fn input<T: Element>(self, name: &str, array: &Array<T>) -> Self {
        self.give(name, Input, Given::Tensor(array.tensor.clone()))
    }

    /// Gives a scalar, of exactly its declared type.
    pub fn scalar<T: Element>(self, name: &str, value: T) -> Self {
        let scalar = Tensor::splat(self.device, T::DTYPE, &[], bytemuck::bytes_of(&value));
        self.give(name, Scalar, Given::Tensor(scalar))
    }

    /// Gives the shape of an output. On a GPU it starts with arbitrary contents, and on the CPU as zeros.
    pub fn output(self, name: &str, shape: impl Shape) -> Self {
        self.give(name, Output, Given::Shape(shape.to_dims()))
    }

    /// Starts an output as a copy of `array`, for a kernel that accumulates or writes only some
    /// elements. `array` itself does not change.
    pub fn output_from<T: Element>(self, name: &str, array: &Array<T>) -> Self {
        self.give(name, Output, Given::Tensor(array.tensor.clone()))
    }

    /// Runs `groups` workgroups of `size` threads, each given along one to three axes, x first.
    /// The CPU's closure ignores it.
    pub fn grid(mut self, groups: impl Shape, size: impl Shape) -> Self {
        self.grid = Some([groups.to_dims(), size.to_dims()]);
        self
    }

    /// Evaluates the inputs and queues the kernel after them, without waiting for a GPU.
    ///
    /// # Errors
    /// - `Compile`, with the driver's log, if the body does not compile.
    /// - `InvalidArgument` if the kernel has nothing for the device's backend, or an argument or the
    ///   grid is missing, repeated, unknown or of the wrong type.
    /// - `DeviceMismatch`, `UnsupportedDType`, `TooLarge` for a grid past the device's limits, and
    ///   any failure of the device.
    ///
    /// # Safety
    /// With these arguments and this grid, the body must stay within its arrays, have no data race,
    /// write to no input, and write every element of each output given by [`output`](Self::output).
    /// A `bool` must be written as 0 or 1. A host closure has nothing to uphold.
    pub unsafe fn run(self) -> Result<Outputs> {
        let Self { kernel, device, arguments, grid } = self;
        let (signature, mut arguments) = (&*kernel.signature, arguments?);
        let (mut operands, mut results, mut started) = (Vec::new(), Vec::new(), Vec::new());
        for &Parameter { ref name, role, dtype } in
            [Input, Scalar, Output].into_iter().flat_map(|role| signature.in_role(role))
        {
            device.check_dtype(dtype)?;
            let position = arguments.iter().position(|(given, _)| given == name);
            let missing = || signature.invalid(format_args!("the {role} {name:?} is not given"));
            let shape = match arguments.swap_remove(position.ok_or_else(missing)?).1 {
                Given::Shape(shape) => shape,
                Given::Tensor(tensor) => {
                    started.extend((role == Output).then_some(results.len()));
                    // Evaluation never stores an empty array, so the call gets one of its own.
                    operands
                        .push((role, if tensor.is_empty() { tensor.full_like(&[]) } else { tensor.clone() }));
                    tensor.shape().into()
                }
            };
            if role == Output {
                device.check_new(dtype, &shape).map_err(|cause| error::named(OP, cause))?;
                results.push(Type { dtype, shape });
            }
        }
        let call = kernel.call_on(device, grid, started)?;
        // A closure may read its inputs as arrays too, which would wait for ever if they were pending.
        let arrays = operands.iter().filter(|(role, _)| *role != Scalar).map(|(_, array)| array);
        Tensor::evaluate_all(device, &Vec::from_iter(arrays))?;
        let operands = operands.into_iter().map(|(_, tensor)| tensor.node).collect();
        // SAFETY: the caller vouches for the body.
        let nodes = unsafe { run_now(device, TaskOp::Kernel(Arc::new(call)), operands, &results) }?;
        nodes.iter().try_for_each(|node| Tensor::from(node.clone()).note_delicate())?;
        Ok(Outputs { signature: kernel.signature, nodes })
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.kernel).field(&self.device).finish()
    }
}

impl Kernel {
    /// What `device` runs for it.
    fn call_on(
        &self,
        device: runtime::Device,
        grid: Option<[Dims; 2]>,
        started: Vec<usize>,
    ) -> Result<KernelCall> {
        let signature = &self.signature;
        let Some(dialect) = Dialect::of(device.id().backend) else {
            let missing = || signature.invalid("it has no closure for the CPU; give it one with `host`");
            let (kernel, closure) = self.host.clone().ok_or_else(missing)?;
            return Ok(KernelCall { kernel, grid: Grid::default(), closure: Some(closure), started });
        };
        let Some((_, source)) = self.sources.iter().find(|(its, _)| *its == dialect) else {
            return Err(signature.invalid(format_args!(
                "it has no body for {device:?}; add `source(Dialect::{dialect:?}, ..)`"
            )));
        };
        let [groups, size] = grid.ok_or_else(|| signature.invalid("a GPU needs a `grid`"))?;
        if size.contains(&0) || [&groups, &size].iter().any(|extents| !(1..=3).contains(&extents.len())) {
            let reason = format_args!(
                "a grid has one to three axes and at least one thread in a group, unlike {groups:?} of {size:?}"
            );
            return Err(signature.invalid(reason));
        }
        let axes = |extents: &Dims| -> Result<[u32; 3]> {
            let mut axes = [1; 3];
            for (axis, &extent) in axes.iter_mut().zip(extents) {
                let too_large =
                    |_| error::too_large(OP, extent as u128, u32::MAX.into(), "along an axis of the grid");
                *axis = extent.try_into().map_err(too_large)?;
            }
            Ok(axes)
        };
        let grid = Grid { groups: axes(&groups)?, threads: axes(&size)? };
        Ok(KernelCall { kernel: source.clone(), grid, closure: None, started })
    }
}

/// The arrays that a call of a [`Kernel`] made.
#[derive(Clone)]
pub struct Outputs {
    signature: Arc<Signature>,
    nodes: Vec<Node>,
}

impl Outputs {
    /// The output called `name`.
    ///
    /// # Errors
    /// If there is none, or its elements are not `T`.
    pub fn get<T: Element>(&self, name: &str) -> Result<Array<T>> {
        let node = self.nodes[self.signature.find(name, Output, Some(T::DTYPE))?].clone();
        Ok(Array::of(node.into()))
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.signature.in_role(Output).zip(&self.nodes);
        f.debug_map().entries(named.map(|(parameter, node)| (&parameter.name, node.shape()))).finish()
    }
}
