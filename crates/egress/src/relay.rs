//! Copying bytes both ways, with each direction ending by itself.

use std::io;

use anteroom_broker::Io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A buffer starts small, and grows only on a connection that fills it.
const FIRST_BUFFER: usize = 4 * 1024;
const LARGEST_BUFFER: usize = 128 * 1024;

/// Copies both ways until both directions have ended, or either peer resets.
pub(crate) async fn relay(near: impl Io, far: impl Io) {
    let (from_near, to_near) = tokio::io::split(near);
    let (from_far, to_far) = tokio::io::split(far);
    let _ = tokio::try_join!(pump(from_near, to_far), pump(from_far, to_near));
}

/// Copies one direction. Fails only when reading does. A peer that no longer listens may still have
/// last words, such as the reason why, and the other direction must live to carry them.
async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(FIRST_BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        if to.write_all(&buffer).await.is_err() || to.flush().await.is_err() {
            return Ok(());
        }
        if buffer.len() == buffer.capacity() && buffer.len() < LARGEST_BUFFER {
            buffer = Vec::with_capacity(buffer.len() * 2);
        }
        buffer.clear();
    }
    let _ = to.shutdown().await;
    Ok(())
}
