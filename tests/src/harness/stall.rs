//! Stopping a save at a chosen byte of its file, so that a test can fail it or kill it there.

use std::path::Path;

use super::case::Outcome;

/// Makes this process's writes fail past `bytes` of any file, after running `handler`.
pub fn limit_files(bytes: u64, handler: libc::sighandler_t) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a live struct, and each handler here is safe in a signal.
    unsafe {
        libc::signal(libc::SIGXFSZ, handler);
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        limit.rlim_cur = bytes;
        libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
    }
}

/// Makes a thread that writes past `bytes` of any file put `stalled` in the working folder, and never go on.
pub fn stall_past(bytes: u64) {
    extern "C" fn stall(_: libc::c_int) {
        // SAFETY: these may be called in a signal's handler, and the name ends in a NUL.
        unsafe {
            libc::mkdir(c"stalled".as_ptr(), 0o700);
            loop {
                libc::pause();
            }
        }
    }
    limit_files(bytes, stall as extern "C" fn(_) as libc::sighandler_t);
}

/// The names in `folder`, hidden ones too, in order.
pub fn listing(folder: &Path) -> Outcome<Vec<String>> {
    let name =
        |entry: std::io::Result<std::fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let mut names = folder.read_dir()?.map(name).collect::<Outcome<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
