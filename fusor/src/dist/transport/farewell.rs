//! Keeping `MPI_Finalize` from hanging in MPICH over UCX's TCP, which Debian's MPICH uses on Ethernet.
//!
//! There a rank asks each peer that it has sent to for a receipt, waits for those, and then stops
//! answering. A peer that asks after that waits for ever. So every rank first sends to every other,
//! and must then wait for all of them. It also pauses, so that none gives its receipts from an
//! earlier call, before it has asked for its own.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::time::Duration;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use super::mpi::exchange;

/// Far more than the time between the first and the last rank's leaving one exchange.
const PAUSE: Duration = Duration::from_millis(200);

/// Has `MPI_Finalize` start with the farewell, whether fusor calls it or the program. All ranks call this.
pub(super) fn arrange(world: &SimpleCommunicator) {
    static ONCE: Once = Once::new();
    if world.size() == 1 || !mpi::environment::library_version().is_ok_and(|library| is_needed(&library)) {
        return;
    }
    ONCE.call_once(|| {
        let (ranks, mut key) = (Box::into_raw(Box::new(world.duplicate())), 0);
        // SAFETY: MPI has started, and `key` is a live integer. MPICH's null copy function is a null
        // pointer. MPI deletes the attributes of `MPI_COMM_SELF` once, as the first step of its end.
        unsafe {
            ffi::MPI_Comm_create_keyval(None, Some(farewell), &mut key, std::ptr::null_mut());
            ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, ranks.cast());
        }
    });
}

/// Later releases go on answering.
fn is_needed(library: &str) -> bool {
    let version = library.strip_prefix("MPICH Version:").unwrap_or_default().trim_start();
    library.contains("ch4:ucx") && ["3.", "4.0", "4.1"].iter().any(|old| version.starts_with(old))
}

unsafe extern "C" fn farewell(_: ffi::MPI_Comm, _: c_int, ranks: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: this is the box that `arrange` gave to MPI, which hands it back once.
    let ranks = unsafe { Box::from_raw(ranks.cast::<SimpleCommunicator>()) };
    let others = || (0..ranks.size() as usize).filter(|&other| other != ranks.rank() as usize);
    let mut bytes = vec![0_u8; ranks.size() as usize];
    let sends: Vec<_> = others().map(|other| (other, &[0_u8][..])).collect();
    let mut receives: Vec<_> = others().zip(bytes.chunks_mut(1)).collect();
    exchange(&ranks, &sends, &mut receives, &mut || ());
    std::thread::sleep(PAUSE);
    ffi::MPI_SUCCESS as c_int
}

#[cfg(test)]
mod tests {
    use super::is_needed;

    #[test]
    fn only_old_mpich_with_ucx_needs_it() {
        let mpich = |version, device| format!("MPICH Version:\t{version}\nMPICH Device:\t{device}\n");
        assert!(is_needed(&mpich("4.0.2", "ch4:ucx")));
        assert!(!is_needed(&mpich("4.0.2", "ch4:ofi")));
        assert!(!is_needed(&mpich("4.2.1", "ch4:ucx")));
        assert!(!is_needed("Open MPI v4.1.4, package: Debian OpenMPI"));
    }
}
