//! The few system calls that reach past namespaces. They fail with `EPERM`.

use std::collections::BTreeMap;
use std::{env, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// On x86-64, the same calls exist again under the x32 numbering.
const X32: i64 = 0x4000_0000;
const X32_IOCTL: i64 = X32 | 514;

pub(super) fn install() -> io::Result<()> {
    seccompiler::apply_filter(&program().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn program() -> Result<BpfProgram, BackendError> {
    let typing = vec![
        argument_is(1, libc::TIOCSTI as u32)?,
        argument_is(1, libc::TIOCLINUX as u32)?,
    ];
    let mut rules = BTreeMap::from([
        // Typing into a terminal.
        (libc::SYS_ioctl, typing.clone()),
        // The person's keyrings, which no namespace hides.
        (libc::SYS_add_key, vec![]),
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_request_key, vec![]),
        // A virtual machine's socket to its host, which ignores network namespaces; and io_uring,
        // which could open one unseen by this filter.
        (
            libc::SYS_socket,
            vec![argument_is(0, libc::AF_VSOCK as u32)?],
        ),
        (libc::SYS_io_uring_setup, vec![]),
    ]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(
            rules
                .clone()
                .into_iter()
                .map(|(call, conditions)| (X32 | call, conditions)),
        );
        rules.insert(X32_IOCTL, typing);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refuse,
        env::consts::ARCH.try_into()?,
    )?
    .try_into()
}

/// Compares the low half only, as the kernel does; a caller could hide behind the high half otherwise.
fn argument_is(index: u8, value: u32) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![SeccompCondition::new(
        index,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::Eq,
        value.into(),
    )?])
}
