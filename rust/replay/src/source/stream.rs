//! The bytes of a file or pipe, decompressed and as UTF-8.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::encoding::Encoding;

/// How long [`Stream::wait`] waits.
const WAIT_MILLISECONDS: i32 = 50;
const COMPRESSED_BUFFER: usize = 128 << 10;
/// The largest window that zstd can write, as with `--long=31`. Memory is touched only as far as
/// the text goes.
const ZSTD_WINDOW_LOG: u32 = if cfg!(target_pointer_width = "64") { 31 } else { 30 };
/// The longest signature of a compressed file or an encoding.
const SIGNATURE_BYTES: usize = 4;

type Bytes = Box<dyn Read + Send>;

/// A reader that never blocks: a pipe with nothing in it gives [`ErrorKind::WouldBlock`].
pub struct Stream {
    raw: Raw,
    /// The largest size that a regular file has had.
    size: Option<u64>,
    encoding: Encoding,
    bytes: Bytes,
    stage: Stage,
    /// What has been read of `bytes` to choose the next stage.
    signature: Vec<u8>,
}

/// What [`Stream::bytes`] gives.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Stored,
    Decompressed,
    Decoded,
}

#[derive(Clone)]
struct Raw {
    file: Arc<File>,
    live: bool,
    done: Arc<AtomicU64>,
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.live && !system::readable(&self.file, 0) {
            return Err(ErrorKind::WouldBlock.into());
        }
        let count = (&*self.file).read(buffer)?;
        self.done.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

impl Stream {
    /// Opens a path, or standard input for none.
    pub fn open(path: Option<&Path>, encoding: Encoding) -> io::Result<Self> {
        let file = path.map_or_else(system::stdin, system::open)?;
        let metadata = file.metadata()?;
        let size = metadata.is_file().then_some(metadata.len());
        if size.is_none() {
            system::widen(&file);
        }
        let raw = Raw { file: Arc::new(file), live: size.is_none(), done: Arc::default() };
        let bytes = Box::new(raw.clone());
        Ok(Self { raw, size, encoding, bytes, stage: Stage::Stored, signature: Vec::new() })
    }

    /// Ends after so many bytes as they are stored. Call it before anything is read.
    pub fn limited(self, size: u64) -> Self {
        Self { bytes: Box::new(self.bytes.take(size)), ..self }
    }

    /// Whether a regular file has become shorter, as when a rotation copies and truncates it.
    pub fn has_shrunk(&mut self) -> bool {
        let Some(largest) = &mut self.size else { return false };
        let size = self.raw.file.metadata().map_or(*largest, |metadata| metadata.len());
        size < std::mem::replace(largest, size.max(*largest))
    }

    /// The bytes read so far, before decompression.
    pub fn done(&self) -> u64 {
        self.raw.done.load(Ordering::Relaxed)
    }

    /// Waits a moment for input, and tells whether there is some.
    pub fn wait(&self) -> bool {
        system::readable(&self.raw.file, WAIT_MILLISECONDS)
    }

    /// Wraps `bytes` in the reader that their signature calls for.
    fn next_stage(&mut self) -> io::Result<()> {
        // A pipe's first line must be answered, however short. Only a decoder needs more.
        let may_stop = self.encoding == Encoding::default();
        let mut byte = [0];
        while self.signature.len() < SIGNATURE_BYTES
            && !(may_stop && self.signature.contains(&b'\n'))
            && self.bytes.read(&mut byte)? > 0
        {
            self.signature.push(byte[0]);
        }
        let signature = std::mem::take(&mut self.signature);
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        let whole = Box::new(Cursor::new(signature.clone()).chain(rest));
        (self.bytes, self.stage) = match self.stage {
            Stage::Stored => (decompress(&signature, whole)?, Stage::Decompressed),
            _ => (self.encoding.decode(&signature, whole), Stage::Decoded),
        };
        Ok(())
    }
}

fn decompress(signature: &[u8], bytes: Bytes) -> io::Result<Bytes> {
    let buffered = |bytes| BufReader::with_capacity(COMPRESSED_BUFFER, bytes);
    Ok(match signature {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes))),
        // The second form is a skippable frame, with which pzstd starts its files.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut decoder = zstd::Decoder::with_buffer(buffered(bytes))?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => bytes,
    })
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stage != Stage::Decoded {
            self.next_stage()?;
        }
        self.bytes.read(buffer)
    }
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    pub fn stdin() -> io::Result<File> {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    }

    /// A plain open of a named pipe would block, deaf to Ctrl-C, until a writer came.
    pub fn open(path: &Path) -> io::Result<File> {
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
    }

    pub fn readable(file: &File, milliseconds: i32) -> bool {
        let mut request = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`, as the count says.
        unsafe { libc::poll(&mut request, 1, milliseconds) > 0 }
    }

    /// Lets the writer of a pipe run a few chunks ahead. A refusal only costs speed.
    pub fn widen(_pipe: &File) {
        #[cfg(target_os = "linux")]
        // SAFETY: the request takes an integer and touches no memory of ours.
        unsafe {
            libc::fcntl(_pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 1 << 20);
        }
    }
}

#[cfg(windows)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::windows::io::AsHandle;
    use std::path::Path;

    pub fn stdin() -> io::Result<File> {
        io::stdin().as_handle().try_clone_to_owned().map(File::from)
    }

    pub fn open(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub fn readable(_: &File, _: i32) -> bool {
        true
    }

    pub fn widen(_: &File) {}
}
