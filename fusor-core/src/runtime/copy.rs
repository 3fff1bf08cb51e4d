//! Copying bytes between buffers and the host. Each copy counts in its device's `Stats`.

use std::sync::atomic::Ordering::Relaxed;

use tracing::Instrument;

use super::Buffer;
use crate::Result;

/// Queues a copy of host bytes to `offset` in a buffer.
pub fn upload(target: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
    let device = target.owner();
    let _span = tracing::debug_span!("upload", ?device, bytes = bytes.len()).entered();
    device.executor().upload(bytes, target.binding(offset))?;
    device.state().traffic.uploaded.fetch_add(if device.is_cpu() { 0 } else { bytes.len() as u64 }, Relaxed);
    Ok(())
}

pub async fn download(source: &Buffer, offset: usize, target: &mut [u8]) -> Result<()> {
    let (device, bytes) = (source.owner(), target.len());
    let span = tracing::debug_span!("download", ?device, bytes);
    device.executor().download(source.binding(offset), target).instrument(span).await?;
    device.state().traffic.downloaded.fetch_add(if device.is_cpu() { 0 } else { bytes as u64 }, Relaxed);
    Ok(())
}

/// Queues a copy from an aligned `offset` of a buffer that the target's device can reach.
pub fn fill(target: &Buffer, source: &Buffer, offset: usize) -> Result<()> {
    let device = target.owner();
    // SAFETY: the caller holds the source, so nothing writes to it.
    if let Some(bytes) = unsafe { source.host_bytes() }.filter(|_| !device.is_cpu()) {
        return upload(target, 0, &bytes[offset..][..target.size()]);
    }
    device.executor().copy(source.binding(offset), target.binding(0), target.size().next_multiple_of(4))?;
    device.state().traffic.copied.fetch_add(target.size() as u64, Relaxed);
    Ok(())
}
