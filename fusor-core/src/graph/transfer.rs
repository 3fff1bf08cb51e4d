//! Moving elements between the host and devices, and between placements.
//!
//! `to_device` between two GPUs shares the memory if the target can read it, copies it directly if they
//! are peers, and else goes through the host in chunks.

use super::node::{Body, Node, Stored};
use super::{evaluate, record, trace};
use crate::ir::{BINDING_ALIGNMENT, INLINE_BYTES, MapOp, Op, Placement};
use crate::runtime::{Buffer, Device, HostMemory, advise_huge_pages, copy};
use crate::{DType, Result, error};

/// Between unrelated devices, the target uploads one chunk of this size while the source
/// downloads the next.
const STAGING_BYTES: usize = 32 << 20;

/// The length of a new array, if it is that of the `bytes` given for it.
pub fn check_given(device: Device, dtype: DType, shape: &[usize], bytes: usize) -> Result<usize> {
    let len = device.check_new(dtype, shape)?;
    if bytes != len * dtype.size() {
        let expected = "the data must have as many elements as the shape";
        return Err(error::shape_mismatch(error::UNNAMED, &[bytes / dtype.size()], shape, expected));
    }
    Ok(len)
}

/// A new array on `device`, with a copy of these row-major native bytes.
pub fn upload(device: Device, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Node> {
    if check_given(device, dtype, shape, bytes.len())? == 0 {
        return Ok(Node::splat(device, dtype, shape, &[]));
    }
    let buffer = Buffer::new(device, bytes.len())?;
    copy::upload(&buffer, 0, bytes)?;
    Ok(Node::stored(device, dtype, shape, buffer))
}

/// As [`upload`], but the CPU takes the memory over without copying it.
pub fn adopt(device: Device, dtype: DType, shape: &[usize], mut memory: HostMemory) -> Result<Node> {
    if !device.is_cpu() {
        return upload(device, dtype, shape, memory.bytes_mut());
    }
    check_given(device, dtype, shape, memory.size())?;
    Ok(Node::stored(device, dtype, shape, Buffer::adopt(device, memory)?))
}

/// Evaluates a non-empty node to a contiguous run that starts at a multiple of `alignment` bytes.
pub fn evaluated_run(node: &Node, alignment: usize) -> Result<Stored> {
    let (device, dtype, shape) = (node.device(), node.dtype(), node.shape());
    evaluate(device, &[node])?;
    let is_run = |Stored { layout, .. }: &Stored| {
        layout.is_contiguous(shape) && (layout.offset * dtype.size()).is_multiple_of(alignment)
    };
    match node.as_stored().filter(is_run) {
        Some(run) => Ok(run),
        None => evaluated_run(&record(device, dtype, shape, Op::Map(MapOp::Copy), &[node]), alignment),
    }
}

/// Evaluates `node` and fills `target`, of exactly its size, with its row-major native bytes.
pub async fn download(node: &Node, target: &mut [u8]) -> Result<()> {
    assert_eq!(target.len(), node.bytes(), "the target must fit the array");
    if node.is_empty() {
        return Ok(());
    }
    if node.is_traced() {
        return Err(trace::unreadable());
    }
    if let Body::Inline(elements) = &node.state().body {
        target.copy_from_slice(&elements[..node.bytes()]);
        return Ok(());
    }
    let Stored { buffer, layout, .. } = evaluated_run(node, 1)?;
    // The target is mostly a new vector, whose page faults would take longer than the copy.
    advise_huge_pages(target);
    copy::download(&buffer, layout.offset * node.dtype().size(), target).await
}

fn are_peers(reader: Device, owner: Device) -> bool {
    reader == owner || reader.executor().is_peer(owner.executor())
}

/// Whether [`place`] would copy the elements of `node`.
pub fn needs_copy(node: &Node, device: Device, placement: Placement) -> bool {
    let owner = || node.as_stored().map_or(node.device(), |stored| stored.buffer.owner());
    let is_reachable = match node.placement() {
        Placement::Host | Placement::Inline => true,
        Placement::Device => device == node.device(),
        Placement::DevicePeer => are_peers(device, owner()),
    };
    node.placement().needs_copy_to(placement) || !is_reachable
}

/// `node` on `device`, in that device's usual placement. An inline array stays inline, and
/// `DevicePeer` memory that the device can read stays shared.
pub async fn to_device(node: &Node, device: Device) -> Result<Node> {
    let placement = match node.placement() {
        kept @ (Placement::Inline | Placement::DevicePeer) if !needs_copy(node, device, kept) => kept,
        _ => device.placement(),
    };
    place(node, device, placement).await
}

/// `node` on `device` in `placement`, sharing its elements unless [`needs_copy`]. The source
/// is whole whatever happens.
pub async fn place(node: &Node, device: Device, placement: Placement) -> Result<Node> {
    let (dtype, shape) = (node.dtype(), node.shape());
    device.check_dtype(dtype)?;
    if node.is_traced() {
        return Err(trace::unreadable());
    }
    if !device.info().placements.contains(&placement) {
        let reason = format!("{device:?} has no {placement:?} memory, only {:?}", device.info().placements);
        return Err(error::invalid("to_placement", reason));
    }
    if (device, placement) == (node.device(), node.placement()) {
        return Ok(node.clone());
    }
    if placement == Placement::Inline {
        let (bytes, limit) = (node.bytes() as u128, INLINE_BYTES as u128);
        if bytes > limit {
            return Err(error::too_large("to_placement", bytes, limit, "inline bytes"));
        }
        let elements = &mut [0; INLINE_BYTES][..node.bytes()];
        download(node, elements).await?;
        return Ok(Node::inline(device, dtype, shape, elements));
    }
    if node.is_empty() {
        return Ok(Node::splat(device, dtype, shape, &[]));
    }
    if node.placement() != Placement::Inline && !needs_copy(node, device, placement) {
        evaluate(node.device(), &[node])?;
        let stored = node.as_stored().expect("it has just been evaluated");
        if device != node.device() {
            stored.buffer.owner().executor().synchronise().await?;
        }
        return Ok(Node::sharing(device, dtype, shape, Stored { placement, ..stored }));
    }

    let owner = if placement == Placement::Host { device.host() } else { device };
    let mut target = Buffer::placed(owner, node.bytes(), placement)?;
    if let Some(bytes) = target.host_bytes_mut() {
        download(node, bytes).await?;
    } else {
        fill_device_buffer(&target, node).await?;
    }
    Ok(Node::stored(device, dtype, shape, target))
}

async fn fill_device_buffer(target: &Buffer, node: &Node) -> Result<()> {
    let (device, size) = (target.owner(), node.dtype().size());
    if let Body::Inline(elements) = &node.state().body {
        return copy::upload(target, 0, &elements[..node.bytes()]);
    }
    let run = evaluated_run(node, 1)?;
    let (source, offset) = (&run.buffer, run.layout.offset * size);
    if source.placement() == Placement::Host {
        return copy::fill(target, source, offset);
    }
    if are_peers(device, source.owner()) {
        let Stored { buffer: source, layout, .. } = evaluated_run(node, BINDING_ALIGNMENT)?;
        if source.owner() != device {
            source.owner().executor().synchronise().await?;
        }
        copy::fill(target, &source, layout.offset * size)?;
        // The source's owner may reuse its memory as soon as this returns, and peers may read ours.
        return device.executor().synchronise().await;
    }
    let mut staging = Buffer::new(device.host(), target.size().min(STAGING_BYTES))?;
    let staging = staging.host_bytes_mut().expect("the CPU's buffers are host memory");
    for start in (0..target.size()).step_by(STAGING_BYTES) {
        let chunk = &mut staging[..(target.size() - start).min(STAGING_BYTES)];
        copy::download(source, offset + start, chunk).await?;
        copy::upload(target, start, chunk)?;
    }
    Ok(())
}
