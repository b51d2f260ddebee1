//! A connection from inside the run.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use anteroom_policy::network::{Endpoint, Host};
use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::connection_log::ConnectionRecord;
use crate::opening::{Hello, Opening, Unreadable};

/// A stream whose first bytes can be looked at before they are read, and whose traffic is counted.
pub(crate) struct Client {
    stream: TcpStream,
    unread: BytesMut,
    finished: bool,
    pub record: Arc<ConnectionRecord>,
}

impl Client {
    /// Wraps a stream. `early` is what has been read from the stream already.
    pub fn new(stream: TcpStream, early: &[u8], record: Arc<ConnectionRecord>) -> Self {
        // Only latency depends on it.
        let _ = stream.set_nodelay(true);
        Self {
            stream,
            unread: early.into(),
            finished: false,
            record,
        }
    }

    /// Waits until the first bytes show the protocol. Nothing is lost if the wait is given up.
    pub async fn opening(&mut self) -> Result<Opening, Unreadable> {
        loop {
            if let Some(opening) = Opening::of(&self.unread)? {
                return Ok(opening);
            }
            if self.peek_more().await == 0 {
                return Ok(Opening::Other);
            }
        }
    }

    /// Adds to the unread bytes, and says how many came. Zero means that no more will.
    pub async fn peek_more(&mut self) -> usize {
        self.unread.reserve(4096);
        self.stream.read_buf(&mut self.unread).await.unwrap_or(0)
    }

    /// Returns the endpoint that a hello on a connection to `dialled` asks for. They differ only on
    /// loopback.
    pub fn asked_for(&self, hello: Hello, dialled: &Endpoint) -> Endpoint {
        let address = self
            .stream
            .local_addr()
            .ok()
            .map(|address| Host::Address(address.ip()));
        let literal =
            address.filter(|_| matches!(dialled.host, Host::Name(_)) && dialled.host.is_loopback());
        Endpoint {
            host: hello
                .name
                .or(literal)
                .unwrap_or_else(|| dialled.host.clone()),
            port: dialled.port,
        }
    }

    pub fn unread(&self) -> &[u8] {
        &self.unread
    }

    /// Drops unread bytes that have been passed on already.
    pub fn skip(&mut self, count: usize) {
        self.unread.advance(count);
    }

    fn count_written(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        written.map_ok(|count| {
            self.record.count_received(count);
            count
        })
    }
}

/// A stream that was cut off ends in a reset, so that the client cannot take it for a whole reply.
impl Drop for Client {
    fn drop(&mut self) {
        if !self.finished {
            let _ = self.stream.set_zero_linger();
        }
    }
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        if self.unread.is_empty() {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        } else {
            let count = self.unread.len().min(buf.remaining());
            buf.put_slice(&self.unread.split_to(count));
        }
        self.record.count_sent(buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Client {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.count_written(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.count_written(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.finished = true;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
