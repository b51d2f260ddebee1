//! macOS: sockets, from `lsof`, which names processes but sees only this user's, and from `netstat`,
//! which sees every listener. A socket's key is its process's pid, or 0.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{io, process};

use super::Socket;

const LSOF_OPTIONS: [&str; 3] = ["-nPw", "-iTCP", "-FputnT"];

#[cfg(target_os = "macos")]
pub fn sockets(_pid: u32) -> io::Result<Vec<Socket>> {
    let everyones = output("/usr/sbin/netstat", &["-anW", "-p", "tcp"])?;
    if everyones.is_empty() {
        return Err(io::Error::other("netstat printed nothing"));
    }
    let mut sockets = from_lsof(&output("/usr/sbin/lsof", &LSOF_OPTIONS)?);
    sockets.extend(everyones.lines().filter_map(listener_from_netstat));
    Ok(sockets)
}

#[cfg(target_os = "macos")]
pub fn holders(key: u64) -> impl Iterator<Item = u32> {
    u32::try_from(key).into_iter().filter(|pid| *pid != 0)
}

#[cfg(target_os = "macos")]
pub fn held_by(pid: u32) -> std::collections::HashSet<u64> {
    [pid.into()].into()
}

/// Returns what a program prints. `lsof` exits with 1 when there is nothing to list, so the status says
/// nothing.
fn output(program: &str, arguments: &[&str]) -> io::Result<String> {
    Ok(String::from_utf8_lossy(
        &process::Command::new(program)
            .args(arguments)
            .output()?
            .stdout,
    )
    .into_owned())
}

/// Parses the output of `lsof`. Each line is one field, named by its first letter, and holds until that
/// letter comes again.
fn from_lsof(listing: &str) -> Vec<Socket> {
    let mut sockets = Vec::<Socket>::new();
    let mut key = 0;
    let mut uid = None;
    let mut is_ipv6 = false;
    let mut is_read = false;
    for (field, value) in listing.lines().filter_map(|line| line.split_at_checked(1)) {
        match (field, sockets.last_mut()) {
            ("p", _) => key = value.parse().unwrap_or(0),
            ("u", _) => uid = value.parse().ok(),
            ("t", _) => is_ipv6 = value == "IPv6",
            ("n", _) => {
                let mut ends = value.split("->").map(|end| address(end, ':', is_ipv6));
                let local = ends.next().flatten();
                let remote = ends.next().flatten();
                is_read = local.is_some();
                sockets.extend(local.map(|local| Socket {
                    local,
                    remote,
                    is_listening: false,
                    uid,
                    key,
                }));
            }
            ("T", Some(socket)) if is_read && value == "ST=LISTEN" => socket.is_listening = true,
            _ => {}
        }
    }
    sockets
}

fn listener_from_netstat(line: &str) -> Option<Socket> {
    let [protocol, _, _, local, _, "LISTEN", ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let local = address(local, '.', protocol.ends_with('6'))?;
    Some(Socket {
        local,
        remote: None,
        is_listening: true,
        uid: None,
        key: 0,
    })
}

fn address(text: &str, before_port: char, is_ipv6: bool) -> Option<SocketAddr> {
    let (host, port) = text.rsplit_once(before_port)?;
    let ip: IpAddr = match host.trim_matches(['[', ']']).split('%').next()? {
        "*" if is_ipv6 => Ipv6Addr::UNSPECIFIED.into(),
        "*" => Ipv4Addr::UNSPECIFIED.into(),
        host => host.parse().ok()?,
    };
    Some(SocketAddr::new(ip, port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn lsof_shows_this_processs_listener_and_connection() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = server.local_addr().unwrap();
        let pid = process::id();
        let client = TcpStream::connect(local).unwrap();
        let only_mine = ["-a", "-p", &pid.to_string()];
        let sockets =
            from_lsof(&output("lsof", &[&LSOF_OPTIONS[..], &only_mine].concat()).unwrap());

        let uid = Some(rustix::process::geteuid().as_raw());
        let key = pid.into();
        assert!(
            sockets.contains(&Socket {
                local,
                remote: None,
                is_listening: true,
                uid,
                key
            }),
            "{sockets:?}"
        );
        let (local, remote) = (client.local_addr().unwrap(), Some(local));
        assert!(
            sockets.contains(&Socket {
                local,
                remote,
                is_listening: false,
                uid,
                key
            }),
            "{sockets:?}"
        );
    }

    #[test]
    fn a_wildcard_takes_its_sockets_family() {
        let listing = "p7\nu501\nf4\ntIPv6\nn*:8888\nTST=LISTEN\nTQR=0\nf5\ntIPv4\nn*:*\nTST=CLOSED\nf6\ntIPv6\nn[::1]:9\nTST=LISTEN\n";
        let locals: Vec<_> = from_lsof(listing)
            .iter()
            .map(|socket| socket.local.to_string())
            .collect();
        assert_eq!(locals, ["[::]:8888", "[::1]:9"]);
    }

    #[test]
    fn netstat_shows_the_listeners_of_every_user() {
        let listing = "Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  127.0.0.1.50211        127.0.0.1.3128         ESTABLISHED
tcp4       0      0  127.0.0.1.3128         *.*                    LISTEN
tcp46      0      0  *.8888                 *.*                    LISTEN
tcp6       0      0  fe80::1%lo0.631        *.*                    LISTEN
tcp4       0      0  *.22                   *.*                    LISTEN";
        let listeners = listing
            .lines()
            .filter_map(listener_from_netstat)
            .map(|it| it.local.to_string());
        assert_eq!(
            Vec::from_iter(listeners),
            ["127.0.0.1:3128", "[::]:8888", "[fe80::1]:631", "0.0.0.0:22"]
        );
    }
}
