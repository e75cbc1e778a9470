//! The stored form of a struct, stated apart from its working names.

/// Implements `Serialize` and `Deserialize` as a map with the given keys, so that renaming a field
/// cannot change a file. A key that older files lack takes `#[serde(default)]`.
///
/// ```
/// struct Window {
///     length: usize,
///     skipped: u64,
/// }
/// onepass_core::stored_as!(Window { "len" => length, #[serde(default)] "skipped" => skipped });
/// ```
#[macro_export]
macro_rules! stored_as {
    ($name:ident { $($(#[$option:meta])* $key:literal => $field:ident),* $(,)? }) => {
        #[allow(non_camel_case_types)]
        const _: () = {
            // Generic in every field, so that it holds references to write and values to read.
            #[derive(serde::Serialize, serde::Deserialize)]
            struct Form<$($field),*> {
                $($(#[$option])* #[serde(rename = $key)] $field: $field),*
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                    serde::Serialize::serialize(&Form { $($field: &self.$field),* }, out)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                    let Form { $($field),* } = serde::Deserialize::deserialize(input)?;
                    Ok(Self { $($field),* })
                }
            }
        };
    };
}
