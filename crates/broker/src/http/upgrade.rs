//! Joins the caller's connection to the server's once both have switched to WebSocket.

use std::io;

use bytes::BytesMut;
use hyper::body::Incoming;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Failure;
use crate::pipeline::Outcome;
use crate::scrub::Stream;

pub(super) struct Upgrade {
    caller: OnUpgrade,
    server: OnUpgrade,
}

impl Upgrade {
    /// Pairs the caller's connection with the server's. Returns `None` if the server did not switch
    /// protocols.
    pub fn of(
        caller: Option<OnUpgrade>,
        response: &mut Response<Incoming>,
    ) -> Result<Option<Self>, Failure> {
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(None);
        }
        let caller = caller
            .ok_or_else(|| Failure::Failed("the server switched protocols unasked".into()))?;
        Ok(Some(Self {
            caller,
            server: hyper::upgrade::on(response),
        }))
    }

    pub async fn splice(self) -> io::Result<()> {
        let [mut caller, mut server] = self.both().await?;
        tokio::io::copy_bidirectional(&mut caller, &mut server)
            .await
            .map(drop)
    }

    /// Relays a WebSocket. A server's frames are not masked, so their bytes can be scrubbed as they
    /// are.
    pub async fn splice_scrubbed(self, mut stream: Stream, mut outcome: Outcome) -> io::Result<()> {
        let [
            (mut from_caller, mut to_caller),
            (mut from_server, mut to_server),
        ] = self.both().await?.map(tokio::io::split);
        let up = async {
            tokio::io::copy(&mut from_caller, &mut to_server).await?;
            to_server.shutdown().await
        };
        let down = async {
            loop {
                let mut chunk = BytesMut::with_capacity(16 << 10);
                if from_server.read_buf(&mut chunk).await? == 0 {
                    to_caller.write_all(&stream.finish()).await?;
                    return to_caller.shutdown().await;
                }
                outcome.size += chunk.len() as u64;
                to_caller.write_all(&stream.push(chunk.freeze())).await?;
                to_caller.flush().await?;
            }
        };
        tokio::try_join!(up, down).map(drop)
    }

    async fn both(self) -> io::Result<[TokioIo<Upgraded>; 2]> {
        let (caller, server) =
            tokio::try_join!(self.caller, self.server).map_err(io::Error::other)?;
        Ok([caller, server].map(TokioIo::new))
    }
}
