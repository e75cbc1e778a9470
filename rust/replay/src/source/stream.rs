//! The bytes of a file or pipe, decompressed.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// How long [`Stream::wait`] waits.
const WAIT_MILLISECONDS: i32 = 50;
const COMPRESSED_BUFFER: usize = 128 << 10;

/// A reader that never blocks: a pipe with nothing in it gives [`ErrorKind::WouldBlock`].
pub struct Stream {
    raw: Raw,
    magic: Vec<u8>,
    decoded: Option<Box<dyn Read + Send>>,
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
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let file = path.map_or_else(system::stdin, system::open)?;
        let live = !file.metadata()?.is_file();
        if live {
            system::widen(&file);
        }
        let raw = Raw { file: Arc::new(file), live, done: Arc::default() };
        Ok(Self { raw, magic: Vec::new(), decoded: None })
    }

    /// The size of a regular file, as stored.
    pub fn size(&self) -> Option<u64> {
        self.raw.file.metadata().ok().filter(|_| !self.raw.live).map(|found| found.len())
    }

    /// The bytes read so far, before decompression.
    pub fn done(&self) -> u64 {
        self.raw.done.load(Ordering::Relaxed)
    }

    /// Waits a moment for input, and tells whether there is some.
    pub fn wait(&self) -> bool {
        system::readable(&self.raw.file, WAIT_MILLISECONDS)
    }

    fn decoder(&mut self) -> io::Result<Box<dyn Read + Send>> {
        let mut byte = [0];
        while self.magic.len() < 4 && !self.magic.contains(&b'\n') && self.raw.read(&mut byte)? > 0
        {
            self.magic.push(byte[0]);
        }
        let whole = Cursor::new(self.magic.clone()).chain(self.raw.clone());
        let buffered = |whole| BufReader::with_capacity(COMPRESSED_BUFFER, whole);
        Ok(match self.magic[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(whole))),
            // The second form is a skippable frame, with which pzstd starts its files.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                Box::new(zstd::Decoder::with_buffer(buffered(whole))?)
            }
            _ => Box::new(whole),
        })
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.decoded {
            Some(decoded) => decoded.read(buffer),
            None => {
                let decoder = self.decoder()?;
                self.decoded.insert(decoder).read(buffer)
            }
        }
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
