//! Values as MessagePack with named fields.
//!
//! Both ways pass through trait objects. Otherwise the format's code would be compiled again for
//! each stored type and each kind of stream, and would be a seventh of the extension.

use std::io::{self, Read, Write};

use erased_serde::{Deserializer, Serialize};
use serde::de::DeserializeOwned;

#[inline(never)]
pub(super) fn write(value: &dyn Serialize, out: &mut dyn Write) -> io::Result<()> {
    rmp_serde::encode::write_named(out, value).map_err(io::Error::other)
}

pub(super) fn read<T: DeserializeOwned>(input: &mut dyn Read) -> erased_serde::Result<T> {
    let mut value = None;
    with_deserializer(input, &mut |from| {
        erased_serde::deserialize(from).map(|own| value = Some(own))
    })?;
    value.ok_or_else(|| serde::de::Error::custom("it is empty"))
}

#[inline(never)]
fn with_deserializer(
    input: &mut dyn Read,
    work: &mut dyn FnMut(&mut dyn Deserializer<'static>) -> erased_serde::Result<()>,
) -> erased_serde::Result<()> {
    work(&mut <dyn Deserializer>::erase(&mut rmp_serde::Deserializer::new(input)))
}
