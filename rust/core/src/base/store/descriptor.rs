//! Paths such as `/dev/stdout`, which stand for a file that the process has open already.

use std::fs;
use std::path::Path;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The descriptor that `path` names, directly or through symbolic links. Replacing or reopening
/// the file behind it would undo the shell's `>>`.
pub fn descriptor(path: &Path) -> Option<i32> {
    let own = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"].map(fs::canonicalize);
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MAX_LINKS {
        let folder = fs::canonicalize(path.parent()?).ok()?;
        if own.iter().flatten().any(|descriptors| *descriptors == folder) {
            return path.file_name()?.to_str()?.parse().ok();
        }
        path = folder.join(fs::read_link(&path).ok()?);
    }
    None
}
