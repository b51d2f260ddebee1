//! One-time links, and the sittings that they begin.
//!
//! A sitting's key travels in a header that the page sets. It is no cookie, because a browser sends
//! cookies to every port of a host, and so to a server that an agent has exposed.

use std::sync::{Arc, Mutex};

use anteroom_base::Secret;
use anteroom_base::secret::random_hex;
use subtle::ConstantTimeEq;

use super::approvals::Sitting;
use super::lock;

pub struct Entrance {
    pub port: u16,
    /// The token of the newest link, until it is used.
    unused: Mutex<Option<Secret>>,
    sittings: Mutex<Vec<(Secret, Arc<Sitting>)>>,
}

impl Entrance {
    pub fn new(port: u16) -> Self {
        Self {
            port,
            unused: Mutex::default(),
            sittings: Mutex::default(),
        }
    }

    /// Voids any link that is still unused. The token is a fragment, which no link preview fetches.
    pub fn new_link(&self) -> String {
        let token = random_hex::<16>();
        *lock(&self.unused) = Some(Secret::new(token.as_str()));
        format!("http://127.0.0.1:{}/#{token}", self.port)
    }

    /// Uses up a link, and returns the key of a new sitting.
    pub fn enter(&self, token: &str) -> Option<String> {
        lock(&self.unused).take_if(|unused| matches(unused, token))?;
        let key = random_hex::<32>();
        lock(&self.sittings).push((Secret::new(key.as_str()), Arc::default()));
        Some(key)
    }

    pub fn sitting(&self, key: &str) -> Option<Arc<Sitting>> {
        lock(&self.sittings)
            .iter()
            .find(|(own, _)| matches(own, key))
            .map(|(_, sitting)| sitting.clone())
    }
}

fn matches(secret: &Secret, offered: &str) -> bool {
    secret.expose().ct_eq(offered.as_bytes()).into()
}
