//! A private network for a command that needs no other confinement, such as a probe.

use std::ffi::c_short;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::net::{AddressFamily, SocketType, socket};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::Identity;
use crate::identity::IdMaps;

/// Makes the command start as root of new user, mount and network namespaces, with loopback up.
/// Its mounts stay its own. Spawning it fails where the kernel refuses.
pub fn in_private_network(command: &mut Command) -> &mut Command {
    let maps = IdMaps::new(Identity::current(), Identity { uid: 0, gid: 0 });
    let enter = move || {
        // SAFETY: none of these flags unshares the descriptor table.
        unsafe {
            unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWNET)
        }?;
        maps.write()?;
        raise_loopback()
    };
    // SAFETY: `enter` makes system calls only: it neither allocates nor locks.
    unsafe { command.pre_exec(enter) }
}

pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: libc::IFF_UP as c_short,
        },
    };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, which outlives the call.
    match unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
