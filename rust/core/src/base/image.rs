//! A value as a file whose large arrays lie as they do in memory, so that they can be mapped.
//!
//! It holds the arrays, then the value as MessagePack with each array's offset in its place, and
//! then the offset of that. Serde has no way to pass the file along, so the thread holds it.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Arrays start at multiples of this, and shorter ones stay with the value.
const BLOCK_BYTES: usize = 1 << 16;

thread_local! {
    static WRITING: RefCell<Option<File>> = const { RefCell::new(None) };
    static READING: RefCell<Option<Arc<Image>>> = const { RefCell::new(None) };
}

/// An open image. It is closed when its last array is dropped.
pub(super) struct Image {
    file: File,
    _after_closing: OnDrop,
}

struct OnDrop(Box<dyn Fn() + Send + Sync>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

pub(super) fn write(file: File, value: &impl Serialize) -> io::Result<()> {
    WRITING.set(Some(file));
    let mut body = Vec::new();
    let written = super::message_pack::write(value, &mut body);
    let mut file = WRITING.take().ok_or(io::ErrorKind::Other)?;
    let offset = file.stream_position()?;
    written.and_then(|()| file.write_all(&body))?;
    file.write_all(&offset.to_le_bytes())
}

pub(super) fn read<T: DeserializeOwned>(
    mut file: File,
    after_closing: Box<dyn Fn() + Send + Sync>,
) -> io::Result<T> {
    let mut offset = [0; 8];
    file.seek(SeekFrom::End(-8))?;
    file.read_exact(&mut offset)?;
    file.seek(SeekFrom::Start(u64::from_le_bytes(offset)))?;
    let mut body = io::BufReader::with_capacity(BLOCK_BYTES, file.try_clone()?);
    READING.set(Some(Arc::new(Image { file, _after_closing: OnDrop(after_closing) })));
    let value = super::message_pack::read(&mut body);
    READING.take();
    value.map_err(io::Error::other)
}

/// If an image is being written and `bytes` are long, writes them there and gives their offset.
pub(super) fn put(bytes: &[u8]) -> Option<io::Result<u64>> {
    let write = |file: &mut File| {
        let offset = file.stream_position()?;
        file.write_all(bytes)?;
        file.write_all(&vec![0; bytes.len().next_multiple_of(BLOCK_BYTES) - bytes.len()])?;
        Ok(offset)
    };
    WRITING.with_borrow_mut(|file| file.as_mut().filter(|_| bytes.len() >= BLOCK_BYTES).map(write))
}

/// The image that is being read, if an array of `len` bytes lies in it.
pub(super) fn holding(len: usize) -> Option<Arc<Image>> {
    READING.with_borrow(|image| image.clone().filter(|_| len >= BLOCK_BYTES))
}

impl Image {
    /// The array at `offset`, with its padding. A change to it stays within this process.
    pub(super) fn map(&self, offset: u64, len: usize) -> io::Result<MmapMut> {
        let len = len.next_multiple_of(BLOCK_BYTES);
        if offset.saturating_add(len as u64) > self.file.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: an image is never changed once it is written, and lies in its user's own folder.
        unsafe { MmapOptions::new().offset(offset).len(len).map_copy(&self.file) }
    }
}
