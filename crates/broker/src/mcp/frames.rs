//! MCP's stdio transport. The library's own drops a frame that it cannot read, and this one says why.

use std::io;

use rmcp::model::ErrorCode;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader, Empty};

const MAX_FRAME: usize = 8 << 20;

type Incoming = RxJsonRpcMessage<RoleServer>;
type Outgoing = TxJsonRpcMessage<RoleServer>;

pub(super) struct Frames<R, W: AsyncWrite> {
    input: BufReader<R>,
    output: AsyncRwTransport<RoleServer, Empty, W>,
    /// These two outlast a `receive` that is cancelled in the middle of a line.
    line: Vec<u8>,
    oversized: bool,
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Frames<R, W> {
    pub fn new(input: R, output: W) -> Self {
        let output = AsyncRwTransport::new(tokio::io::empty(), output);
        Self {
            input: BufReader::new(input),
            output,
            line: Vec::new(),
            oversized: false,
        }
    }
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Transport<RoleServer>
    for Frames<R, W>
{
    type Error = io::Error;

    fn send(&mut self, message: Outgoing) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<Incoming> {
        loop {
            let room = (MAX_FRAME + 1 - self.line.len()) as u64;
            (&mut self.input)
                .take(room)
                .read_until(b'\n', &mut self.line)
                .await
                .ok()?;
            let line = std::mem::take(&mut self.line);
            let refusal = if !line.ends_with(b"\n") {
                // Short of the limit, this is the end of the input.
                self.oversized = (line.len() > MAX_FRAME).then_some(true)?;
                continue;
            } else if std::mem::take(&mut self.oversized) {
                let text = format!("a message can be at most {} MiB", MAX_FRAME >> 20);
                Outgoing::error(ErrorData::invalid_request(text, None), None)
            } else {
                match parse(&line) {
                    Ok(message) => return Some(message),
                    Err(Some(refusal)) => *refusal,
                    Err(None) => continue,
                }
            };
            // Waited for, so that a client which never reads is stopped by its own pipe.
            tokio::spawn(self.output.send(refusal)).await.ok()?.ok()?;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}

/// Parses one message. An error holds the reply to send, if one is due, and never quotes the line.
pub(crate) fn parse(line: &[u8]) -> Result<Incoming, Option<Box<Outgoing>>> {
    let refusal = |code, text: &'static str, id| {
        Some(Outgoing::error(ErrorData::new(code, text, None), id).into())
    };
    let line = anteroom_base::without_bom(line).trim_ascii();
    serde_json::from_slice(line).map_err(|_| match serde_json::from_slice::<Value>(line) {
        Err(_) if line.is_empty() => None,
        Err(_) => refusal(
            ErrorCode::PARSE_ERROR,
            "a message is one line of JSON, nested at most 128 deep",
            None,
        ),
        // A notification gets no reply, even a bad one.
        Ok(message) if message["method"].is_string() && message.get("id").is_none() => None,
        Ok(mut message) => {
            let id = message
                .get_mut("id")
                .and_then(|id| serde_json::from_value(id.take()).ok());
            refusal(
                ErrorCode::INVALID_REQUEST,
                "this is no JSON-RPC request of MCP's",
                id,
            )
        }
    })
}
