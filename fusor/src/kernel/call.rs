//! One call of a user's kernel: its arguments, its run and its results.

use std::fmt;
use std::sync::Arc;

use fusor_core::graph::custom::Grid;
use fusor_core::graph::{Node, custom};
use fusor_core::runtime::{Buffer, Launch, Prepared};
use fusor_core::{error, eval, runtime};

use super::host::HostArgs;
use super::{Dialect, Kernel, OP, Parameter, Role, Signature};
use crate::args::{Dims, Shape};
use crate::{Array, Device, Element, Result};

enum Argument {
    Input(Node),
    /// With the array that it starts as a copy of, if any.
    Output(Dims, Option<Node>),
    Scalar([u8; 8]),
}

/// An argument that is ready for the kernel.
pub(super) enum Bound {
    /// The node keeps evaluation from reusing the buffer, which starts at this many bytes.
    Input(Node, Arc<Buffer>, usize),
    Output(Dims, Buffer),
    /// Its native bytes come first.
    Scalar([u8; 8]),
}

/// A call of a [`Kernel`] being put together. Mistakes show at [`run`](Self::run).
#[must_use]
pub struct Call {
    kernel: Kernel,
    device: runtime::Device,
    /// One for each parameter, or the first mistake.
    arguments: Result<Vec<Option<Argument>>>,
    grid: Option<[Dims; 2]>,
}

impl Call {
    pub(super) fn new(kernel: Kernel, device: &Device) -> Self {
        let arguments = Ok(kernel.signature.parameters.iter().map(|_| None).collect());
        Self { kernel, device: device.0, arguments, grid: None }
    }

    fn give(mut self, name: &str, position: Result<usize>, argument: Argument) -> Self {
        self.arguments =
            self.arguments.and_then(|mut arguments| match arguments[position?].replace(argument) {
                Some(_) => Err(self.kernel.signature.invalid(format_args!("{name:?} is given twice"))),
                None => Ok(arguments),
            });
        self
    }

    fn find_array<T: Element>(&self, name: &str, role: Role, array: &Array<T>) -> Result<usize> {
        let position = self.kernel.signature.find(name, role, Some(T::DTYPE))?;
        self.device.check_same(OP, array.tensor.node.device()).map(|()| position)
    }

    /// Gives an input. It may be pending, or any view.
    pub fn input<T: Element>(self, name: &str, array: &Array<T>) -> Self {
        let position = self.find_array(name, Role::Input, array);
        self.give(name, position, Argument::Input(array.tensor.node.clone()))
    }

    /// Gives a scalar, of exactly its declared type.
    pub fn scalar<T: Element>(self, name: &str, value: T) -> Self {
        let position = self.kernel.signature.find(name, Role::Scalar, Some(T::DTYPE));
        let mut bytes = [0; 8];
        bytes.iter_mut().zip(bytemuck::bytes_of(&value)).for_each(|(byte, given)| *byte = *given);
        self.give(name, position, Argument::Scalar(bytes))
    }

    /// Gives the shape of an output. On a GPU it starts with arbitrary contents, and on the CPU as zeros.
    pub fn output(self, name: &str, shape: impl Shape) -> Self {
        let position = self.kernel.signature.find(name, Role::Output, None);
        self.give(name, position, Argument::Output(shape.to_dims(), None))
    }

    /// Starts an output as a copy of `array`, for a kernel that accumulates or writes only some
    /// elements. `array` itself does not change.
    pub fn output_from<T: Element>(self, name: &str, array: &Array<T>) -> Self {
        let position = self.find_array(name, Role::Output, array);
        self.give(name, position, Argument::Output(array.shape().into(), Some(array.tensor.node.clone())))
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
        let signature = &*kernel.signature;
        let mut given = Vec::new();
        for (argument, Parameter { name, role, dtype }) in arguments?.into_iter().zip(&signature.parameters) {
            device.check_dtype(*dtype)?;
            given.push(
                argument
                    .ok_or_else(|| signature.invalid(format_args!("the {role} {name:?} is not given")))?,
            );
        }
        let bound = match Dialect::of(device.id().backend) {
            None => {
                let missing = || signature.invalid("it has no closure for the CPU; give it one with `host`");
                let function = kernel.host.as_ref().ok_or_else(missing)?;
                let mut bound = bind(signature, device, given)?;
                let moved = bytes_moved(&bound);
                let run = || function(&mut HostArgs::new(signature, &mut bound));
                custom::run_on_host(device, &signature.name, moved, run)?;
                bound
            }
            Some(dialect) => {
                let prepared = prepare(&kernel, dialect, device, grid)?;
                let bound = bind(signature, device, given)?;
                if let Some(prepared) = prepared {
                    // SAFETY: the caller vouches for the body.
                    unsafe { launch(signature, device, &*prepared, &bound) }?;
                }
                bound
            }
        };
        let output = |(bound, parameter): (Bound, &Parameter)| match bound {
            Bound::Output(shape, buffer) => Some(Node::stored(device, parameter.dtype, &shape, buffer)),
            _ => None,
        };
        let nodes = bound.into_iter().zip(&signature.parameters).map(output).collect();
        Ok(Outputs { signature: kernel.signature, nodes })
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.kernel).field(&self.device).finish()
    }
}

/// The compiled kernel, or `None` for a grid with no workgroup.
fn prepare(
    kernel: &Kernel,
    dialect: Dialect,
    device: runtime::Device,
    grid: Option<[Dims; 2]>,
) -> Result<Option<Box<dyn Prepared>>> {
    let signature = &kernel.signature;
    let Some((_, source)) = kernel.sources.iter().find(|(its, _)| *its == dialect) else {
        return Err(signature
            .invalid(format_args!("it has no body for {device:?}; add `source(Dialect::{dialect:?}, ..)`")));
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
            *axis = extent.max(1).try_into().map_err(too_large)?;
        }
        Ok(axes)
    };
    let prepared =
        device.executor().prepare_custom(source, Grid { groups: axes(&groups)?, threads: axes(&size)? })?;
    Ok((!groups.contains(&0)).then_some(prepared))
}

/// Evaluates the inputs and allocates the outputs.
fn bind(signature: &Signature, device: runtime::Device, arguments: Vec<Argument>) -> Result<Vec<Bound>> {
    // One plan for them all does their shared work once.
    let inputs = arguments.iter().filter_map(|argument| match argument {
        Argument::Input(node) | Argument::Output(_, Some(node)) => Some(node),
        _ => None,
    });
    eval::evaluate(device, &inputs.collect::<Vec<_>>())?;
    let bind = |(argument, Parameter { dtype, .. }): (Argument, &Parameter)| {
        Ok(match argument {
            Argument::Input(node) => match eval::contiguous(&node)? {
                Some(stored) => Bound::Input(node, stored.buffer, stored.layout.offset * dtype.size()),
                None => Bound::Input(node, Arc::new(Buffer::new(device, 0)?), 0),
            },
            Argument::Output(shape, start) => {
                let bytes = Node::check_new(OP, device, *dtype, &shape)? * dtype.size();
                let mut buffer = custom::output(device, bytes, start.as_ref())?;
                // The closure gets typed slices, which must hold valid values.
                if let Some(bytes) = buffer.host_bytes_mut().filter(|_| start.is_none()) {
                    bytes.fill(0);
                }
                Bound::Output(shape, buffer)
            }
            Argument::Scalar(bytes) => Bound::Scalar(bytes),
        })
    };
    arguments.into_iter().zip(&signature.parameters).map(bind).collect()
}

/// The sizes of all the arrays.
fn bytes_moved(bound: &[Bound]) -> u64 {
    let bytes = |argument: &Bound| match argument {
        Bound::Input(node, ..) => node.bytes() as u64,
        Bound::Output(_, buffer) => buffer.size() as u64,
        Bound::Scalar(_) => 0,
    };
    bound.iter().map(bytes).sum()
}

/// # Safety
/// As for [`Call::run`].
unsafe fn launch(
    signature: &Signature,
    device: runtime::Device,
    prepared: &dyn Prepared,
    bound: &[Bound],
) -> Result<()> {
    let (mut buffers, mut scalars) = (Vec::new(), Vec::new());
    for argument in bound {
        match argument {
            Bound::Input(_, buffer, offset) => buffers.push(buffer.binding(*offset)),
            Bound::Output(_, buffer) => buffers.push(buffer.binding(0)),
            Bound::Scalar(bytes) => scalars.push(u64::from_le_bytes(*bytes)),
        }
    }
    let launch = Launch { buffers: &buffers, scratch: &[], scalars: &scalars };
    // SAFETY: the outputs are fresh, and the caller vouches for the rest.
    unsafe { custom::launch(device, &signature.name, prepared, launch, bytes_moved(bound)) }
}

/// The arrays that a call of a [`Kernel`] made.
#[derive(Clone)]
pub struct Outputs {
    signature: Arc<Signature>,
    /// One for each parameter.
    nodes: Vec<Option<Node>>,
}

impl Outputs {
    /// The output called `name`.
    ///
    /// # Errors
    /// If there is none, or its elements are not `T`.
    pub fn get<T: Element>(&self, name: &str) -> Result<Array<T>> {
        let node = self.nodes[self.signature.find(name, Role::Output, Some(T::DTYPE))?].clone();
        Ok(Array::from_node(node.expect("each output has a node")))
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.signature.parameters.iter().zip(&self.nodes);
        f.debug_map()
            .entries(named.filter_map(|(parameter, node)| Some((&parameter.name, node.as_ref()?.shape()))))
            .finish()
    }
}
