//! Which addresses lie on the open internet, which on a network of one's own, and which are off limits.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressKind {
    Public,
    /// Loopback, or not routed on the internet. Only an exactly named host may resolve to one.
    Private,
    /// Link-local, a cloud's metadata service, or no single host at all. Nothing may.
    Forbidden,
}

static FORBIDDEN: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "0.0.0.0/8",
        "169.254.0.0/16",
        "224.0.0.0/4",
        "255.255.255.255/32",
        "::/128",
        "fe80::/10",
        "ff00::/8",
        // Metadata services outside the link-local ranges: Alibaba, Azure, Oracle, AWS and Google.
        "100.100.100.200/32",
        "168.63.129.16/32",
        "192.0.0.192/32",
        "fd00:ec2::/32",
        "fd20:ce::254/128",
    ])
});

static PRIVATE: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "240.0.0.0/4",
        // All of IPv6 but the global unicast range, 2000::/3, and the special ranges within that.
        "::/3",
        "4000::/2",
        "8000::/1",
        "2001::/23",
        "2001:db8::/32",
        "3fff::/20",
    ])
});

impl AddressKind {
    pub fn of(address: IpAddr) -> Self {
        let address = embedded_v4(address).map_or(address, IpAddr::V4);
        let within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        if within(&FORBIDDEN) {
            Self::Forbidden
        } else if within(&PRIVATE) {
            Self::Private
        } else {
            Self::Public
        }
    }
}

/// Returns the IPv4 address that an IPv4-mapped, NAT64 or 6to4 address ends up at.
fn embedded_v4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else {
        return None;
    };
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

fn networks(list: &[&str]) -> Vec<IpNet> {
    list.iter()
        .map(|network| network.parse().expect("a test reads each listed network"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::AddressKind::{self, *};

    #[test]
    fn an_address_is_judged_by_where_it_ends_up() {
        for (kind, addresses) in [
            (
                Public,
                "1.2.3.4 172.32.0.1 2a00::1 ::ffff:1.2.3.4 64:ff9b::102:304",
            ),
            (
                Private,
                "127.9.9.9 10.0.0.1 100.64.0.1 198.18.0.2 ::1 fd12::1 ::ffff:127.0.0.1 2002:a00:1::",
            ),
            (
                Forbidden,
                "169.254.169.254 0.0.0.0 :: fe80::1 224.0.0.1 64:ff9b::a9fe:a9fe fd00:ec2::254",
            ),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(AddressKind::of(address.parse().unwrap()), kind, "{address}");
            }
        }
    }
}
