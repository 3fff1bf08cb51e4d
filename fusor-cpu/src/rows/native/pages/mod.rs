//! Executable memory. No thread can write and execute it at once.

#[cfg(all(target_arch = "aarch64", target_os = "macos"))]
mod apple_silicon;
#[cfg(not(all(target_arch = "aarch64", target_os = "macos")))]
mod protected;

#[cfg(all(target_arch = "aarch64", target_os = "macos"))]
pub use apple_silicon::Pages;
#[cfg(not(all(target_arch = "aarch64", target_os = "macos")))]
pub use protected::Pages;

/// Arm asks this of a thread before it runs code that another has written.
#[cfg(target_arch = "aarch64")]
pub fn discard_fetched_instructions() {
    // SAFETY: a barrier changes no register and no memory.
    unsafe { std::arch::asm!("isb", options(nostack, preserves_flags)) }
}
