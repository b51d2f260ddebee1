//! Where a run's traffic may go, and by which route.
//!
//! [`NetworkPolicy::permit`] is the one decision. Its [`Permit`] is what a dialer needs in order to
//! connect, and it judges each address that the name resolves to.
//!
//! ```
//! use anteroom_policy::network::NetworkPolicy;
//!
//! let policy = NetworkPolicy { allow_hosts: vec!["*.example.com".parse()?], ..Default::default() };
//! let permit = policy.permit(&"docs.example.com:443".parse()?)?;
//! assert!(permit.admit("10.0.0.1".parse()?).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}

mod address;
mod host;
mod policy;
mod route;
mod section;

pub use address::AddressKind;
pub use host::{
    BadArgument, BadHost, Endpoint, Host, HostName, HostPattern, HostRule, Port, WEB_PORTS,
};
pub use policy::{Denial, Mode, NetworkPolicy, Permit};
pub use route::{
    BadProxy, Interception, ProxyApproval, ProxyLogin, ProxyScheme, ProxyUrl, Route, Routing,
    UnapprovedProxy,
};
pub use section::{AboveCeiling, NetworkSection};
