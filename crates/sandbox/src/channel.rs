//! Messages over a Unix socket, each with room for one descriptor.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Serialize, de::DeserializeOwned};

/// Far above the kernel's limit on a command's arguments and environment, even as JSON.
const MAX_MESSAGE: usize = 64 << 20;

/// A connection between the supervisor and init. Both ends are anteroom's own; the command never
/// holds one.
pub(crate) struct Channel(UnixStream);

pub(crate) struct Received<T> {
    pub message: T,
    pub descriptor: Option<OwnedFd>,
}

impl Channel {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(near, far)| (Self(near), Self(far)))
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, None)
    }

    pub(crate) fn send_with(
        &self,
        message: &impl Serialize,
        descriptor: Option<BorrowedFd>,
    ) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let length = body.len().to_ne_bytes();
        retry_on_intr(|| {
            sendmsg(
                &self.0,
                &[IoSlice::new(&length)],
                &mut control,
                SendFlags::empty(),
            )
        })?;
        (&self.0).write_all(&body)
    }

    /// Closes both directions, so that the other end sees this one as gone.
    pub(crate) fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }

    /// Fails with `UnexpectedEof` once the other end has gone.
    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<Received<T>> {
        let mut length = 0usize.to_ne_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
        #[cfg(target_os = "macos")]
        let flags = RecvFlags::WAITALL;
        let read = retry_on_intr(|| {
            recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut length)],
                &mut control,
                flags,
            )
        })?;
        if read.bytes < length.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        #[cfg(target_os = "macos")]
        if let Some(descriptor) = &descriptor {
            rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC)?;
        }
        let length = usize::from_ne_bytes(length);
        if length > MAX_MESSAGE {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut body = vec![0; length];
        (&self.0).read_exact(&mut body)?;
        Ok(Received {
            message: serde_json::from_slice(&body)?,
            descriptor,
        })
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until one of the descriptors can be read or has hung up, and tells which.
pub(crate) fn wait_readable<const N: usize>(descriptors: [BorrowedFd; N]) -> io::Result<[bool; N]> {
    use rustix::event::{PollFd, PollFlags, poll};
    let mut polled =
        descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
    retry_on_intr(|| poll(&mut polled, None))?;
    Ok(polled.map(|descriptor| !descriptor.revents().is_empty()))
}
