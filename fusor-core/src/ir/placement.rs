//! The kinds of memory that an array can be in.

/// The most bytes that an [`Placement::Inline`] array holds.
pub const INLINE_BYTES: usize = 64;

/// Where an array's elements are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// Ordinary host memory. A GPU uploads such an array each time it computes with it.
    Host,
    /// At most 64 host bytes in the array's own header. They reach kernels as arguments.
    Inline,
    /// The device's own memory.
    Device,
    /// Device memory that the device's peers can read in place.
    DevicePeer,
}

impl Placement {
    /// Whether elements kept here must be copied to serve as `target`.
    ///
    /// They need not when the two are equal, between `Host` and `Inline`, and from `DevicePeer` to
    /// `Device`.
    pub const fn needs_copy_to(self, target: Placement) -> bool {
        use Placement::*;
        !matches!(
            (self, target),
            (Host | Inline, Host | Inline) | (Device, Device) | (DevicePeer, Device | DevicePeer)
        )
    }
}
