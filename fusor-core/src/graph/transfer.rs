//! Moving elements between the host and devices, and between placements.

use std::sync::atomic::{AtomicU64, Ordering};

use tracing::Instrument;

use crate::graph::{Body, Node, Stored};
use crate::ir::{INLINE_BYTES, Placement, Shape};
use crate::runtime::{BINDING_ALIGNMENT, Buffer, Device, HostMemory, advise_huge_pages};
use crate::{DType, Result, error, eval};

/// Between unrelated devices, the target uploads one chunk of this size while the source
/// downloads the next.
const STAGING_BYTES: usize = 32 << 20;

fn count(counter: &AtomicU64, device: Device, bytes: usize) {
    if !device.is_cpu() {
        counter.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}

/// Queues a copy of host bytes to `offset` in a buffer.
pub(crate) fn upload_to(target: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
    let device = target.owner();
    let _span = tracing::debug_span!("upload", ?device, bytes = bytes.len()).entered();
    device.executor().upload(bytes, target.binding(offset))?;
    count(&device.state().traffic.uploaded, device, bytes.len());
    Ok(())
}

async fn download_from(source: &Buffer, offset: usize, target: &mut [u8]) -> Result<()> {
    let (device, bytes) = (source.owner(), target.len());
    let span = tracing::debug_span!("download", ?device, bytes);
    device.executor().download(source.binding(offset), target).instrument(span).await?;
    count(&device.state().traffic.downloaded, device, bytes);
    Ok(())
}

/// Queues a copy from an aligned `offset` of a buffer that the target's device can reach.
pub(crate) fn copy_to(target: &Buffer, source: &Buffer, offset: usize) -> Result<()> {
    // SAFETY: the caller's node holds the source, so nothing writes to it.
    if let Some(bytes) = unsafe { source.host_bytes() } {
        return upload_to(target, 0, &bytes[offset..][..target.size()]);
    }
    let executor = target.owner().executor();
    executor.copy(source.binding(offset), target.binding(0), target.size().next_multiple_of(4))
}

/// The length of a new array, if it is that of the `bytes` given for it.
pub fn check_given(
    op: &'static str,
    device: Device,
    dtype: DType,
    shape: &[usize],
    bytes: usize,
) -> Result<usize> {
    let len = Node::check_new(op, device, dtype, shape)?;
    if bytes != len * dtype.size() {
        let expected = "the data must have as many elements as the shape";
        return Err(error::shape_mismatch(op, &[bytes / dtype.size()], shape, expected));
    }
    Ok(len)
}

/// A new array on `device`, with a copy of these row-major native bytes.
pub fn upload(op: &'static str, device: Device, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Node> {
    if check_given(op, device, dtype, shape, bytes.len())? == 0 {
        return Ok(Node::splat(device, dtype, Shape::from_slice(shape), &[]));
    }
    let buffer = Buffer::new(device, bytes.len())?;
    upload_to(&buffer, 0, bytes)?;
    Ok(Node::stored(device, dtype, shape, buffer))
}

/// As [`upload`], but the CPU takes the memory over without copying it.
pub fn adopt(
    op: &'static str,
    device: Device,
    dtype: DType,
    shape: &[usize],
    mut memory: HostMemory,
) -> Result<Node> {
    if !device.is_cpu() {
        return upload(op, device, dtype, shape, memory.bytes_mut());
    }
    check_given(op, device, dtype, shape, memory.size())?;
    Ok(Node::stored(device, dtype, shape, Buffer::adopt(device, memory)?))
}

/// Evaluates a non-empty node to a contiguous run, at any offset and in any placement but `Inline`.
fn evaluated_run(node: &Node) -> Result<Stored> {
    let is_run = node.as_stored().is_some_and(|stored| stored.layout.is_contiguous(node.shape()));
    let node = if is_run { node.clone() } else { node.dense() };
    eval::evaluate(node.device(), &[&node])?;
    Ok(node.as_stored().expect("it has just been evaluated"))
}

/// Evaluates `node` and fills `target`, of exactly its size, with its row-major native bytes.
pub async fn download(node: &Node, target: &mut [u8]) -> Result<()> {
    assert_eq!(target.len(), node.bytes(), "the target must fit the array");
    if node.is_empty() {
        return Ok(());
    }
    if let Body::Inline(elements) = &node.state().body {
        target.copy_from_slice(&elements[..node.bytes()]);
        return Ok(());
    }
    let Stored { buffer, layout, .. } = evaluated_run(node)?;
    // The target is mostly a new vector, whose page faults would take longer than the copy.
    advise_huge_pages(target);
    download_from(&buffer, layout.offset * node.dtype().size(), target).await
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
    if !device.info().placements.contains(&placement) {
        let reason = format!("{device:?} has no {placement:?} memory, only {:?}", device.info().placements);
        return Err(error::invalid("to_placement", reason));
    }
    if (device, placement) == (node.device(), node.placement()) {
        return Ok(node.clone());
    }
    let was_inline = node.placement() == Placement::Inline;
    if placement == Placement::Inline {
        Node::check_inline(node.bytes())?;
        let elements = &mut [0; INLINE_BYTES][..node.bytes()];
        download(node, elements).await?;
        return Node::inline(device, dtype, shape, elements);
    }
    if node.is_empty() {
        return Ok(Node::splat(device, dtype, Shape::from_slice(shape), &[]));
    }
    if !was_inline && !needs_copy(node, device, placement) {
        eval::evaluate(node.device(), &[node])?;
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
    } else if was_inline {
        let elements = &mut [0; INLINE_BYTES][..node.bytes()];
        download(node, elements).await?;
        upload_to(&target, 0, elements)?;
    } else {
        fill_device_buffer(&target, node).await?;
    }
    Ok(Node::stored(device, dtype, shape, target))
}

async fn fill_device_buffer(target: &Buffer, node: &Node) -> Result<()> {
    let (device, size) = (target.owner(), node.dtype().size());
    let run = evaluated_run(node)?;
    let (source, offset) = (&run.buffer, run.layout.offset * size);
    if source.placement() == Placement::Host {
        return copy_to(target, source, offset);
    }
    if are_peers(device, source.owner()) {
        let Stored { buffer: source, layout, .. } =
            if offset.is_multiple_of(BINDING_ALIGNMENT) { run } else { evaluated_run(&node.copy())? };
        if source.owner() != device {
            source.owner().executor().synchronise().await?;
        }
        copy_to(target, &source, layout.offset * size)?;
        count(&device.state().traffic.copied, device, target.size());
        // The source's owner may reuse its memory as soon as this returns, and peers may read ours.
        return device.executor().synchronise().await;
    }
    let mut staging = Buffer::new(device.host(), target.size().min(STAGING_BYTES))?;
    let staging = staging.host_bytes_mut().expect("the CPU's buffers are host memory");
    for start in (0..target.size()).step_by(STAGING_BYTES) {
        let chunk = &mut staging[..(target.size() - start).min(STAGING_BYTES)];
        download_from(source, offset + start, chunk).await?;
        upload_to(target, start, chunk)?;
    }
    Ok(())
}
