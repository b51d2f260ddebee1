//! A value that cannot be printed or serialised, and is wiped when dropped.

use std::fmt;

use secrecy::{ExposeSecret, SecretSlice};

/// A credential or passphrase. It has no `Display` and no `Serialize`, so each way out is a call of
/// [`Secret::expose`] that a reader can search for.
#[derive(Clone)]
pub struct Secret(SecretSlice<u8>);

impl Secret {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self(value.into().into())
    }

    pub fn expose(&self) -> &[u8] {
        self.0.expose_secret()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}

/// Returns `N` random bytes, as lower-case hex.
pub fn random_hex<const N: usize>() -> String {
    hex::encode(random_bytes::<N>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_omits_the_value() {
        assert_eq!(
            format!("{:?}", Secret::new(random_hex::<8>())),
            "Secret(..)"
        );
    }
}
