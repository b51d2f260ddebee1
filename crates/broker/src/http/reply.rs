//! Scrubs a reply's headers, body and trailers as they stream by.

use std::io::{self, Write};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use anteroom_journal::Status;
use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use hyper::Response;
use hyper::body::{Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;

use super::upgrade::Upgrade;
use super::upstream::list;
use super::{Body, BoxError, FAILURE, boxed, full};
use crate::Failure;
use crate::pipeline::{Outcome, Unscrubbed};
use crate::scrub::{Scrubber, Stream};

/// Deflate expands about a thousandfold at most, so this bounds one decoded chunk to about 4 MiB.
const DECODED_AT_ONCE: usize = 4 << 10;

pub(super) struct Raw {
    pub response: Response<Incoming>,
    pub caller_upgrade: Option<OnUpgrade>,
}

/// Keeps the server from compressing in a way that cannot be looked into.
pub(super) fn ask_for_what_can_be_scrubbed(headers: &mut HeaderMap) {
    let gzip = !headers.contains_key(header::RANGE)
        && list(headers, header::ACCEPT_ENCODING)
            .iter()
            .any(|coding| coding == "gzip");
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static(if gzip { "gzip" } else { "identity" }),
    );
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    if let Some(codings) = headers.get_mut("grpc-accept-encoding") {
        *codings = HeaderValue::from_static("identity");
    }
}

impl Unscrubbed for Raw {
    type Scrubbed = Result<Response<Body>, Failure>;

    fn scrub(mut self, scrubber: &Arc<Scrubber>, mut outcome: Outcome) -> Self::Scrubbed {
        outcome.status = Status::Failed;
        let upgrade = Upgrade::of(self.caller_upgrade, &mut self.response)?;
        // Only the status and the headers are kept: the reason phrase is the server's text too.
        let (mut head, inner) = self.response.into_parts();
        head.extensions.clear();
        let decoder = Decoder::take_from(&mut head.headers)?;
        scrub_headers(scrubber, &mut head.headers);
        outcome.status = Status::Http(head.status.as_u16());

        let (scrubber, stream) = (scrubber.clone(), scrubber.stream());
        let body = if let Some(upgrade) = upgrade {
            tokio::spawn(upgrade.splice_scrubbed(stream, outcome));
            full("")
        } else {
            boxed(ScrubbedBody {
                inner,
                decoder,
                undecoded: Bytes::new(),
                scrubber,
                stream,
                end: None,
                outcome,
            })
        };
        Ok(Response::from_parts(head, body))
    }
}

fn scrub_headers(scrubber: &Scrubber, headers: &mut HeaderMap) {
    let tainted = headers
        .keys()
        .filter(|name| scrubber.masked(name.as_ref()).is_some());
    for name in tainted.cloned().chain([FAILURE]).collect::<Vec<_>>() {
        headers.remove(name);
    }
    for value in headers.values_mut() {
        if let Some(masked) = scrubber.masked(value.as_bytes()) {
            *value = masked.try_into().expect("asterisks keep a header valid");
        }
    }
}

struct ScrubbedBody {
    inner: Incoming,
    decoder: Option<Decoder>,
    undecoded: Bytes,
    scrubber: Arc<Scrubber>,
    stream: Stream,
    /// Set when the server has finished, to the trailers that are yet to be sent.
    end: Option<HeaderMap>,
    outcome: Outcome,
}

impl ScrubbedBody {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>, BoxError>> {
        loop {
            if let Some(trailers) = self.end.as_mut().map(mem::take) {
                return Poll::Ready(Ok((!trailers.is_empty()).then(|| Frame::trailers(trailers))));
            }
            let data = if !self.undecoded.is_empty() {
                let plain = match &mut self.decoder {
                    Some(decoder) => decoder.push(
                        &self
                            .undecoded
                            .split_to(self.undecoded.len().min(DECODED_AT_ONCE)),
                    )?,
                    None => mem::take(&mut self.undecoded),
                };
                self.stream.push(plain)
            } else {
                let frame = ready!(hyper::body::Body::poll_frame(Pin::new(&mut self.inner), cx))
                    .transpose()?;
                match frame.map(Frame::into_data) {
                    Some(Ok(data)) => {
                        self.outcome.size += data.len() as u64;
                        self.undecoded = data;
                        continue;
                    }
                    Some(Err(frame)) => self.finish(frame.into_trailers().unwrap_or_default())?,
                    None => self.finish(HeaderMap::new())?,
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Ok(Some(Frame::data(data))));
            }
        }
    }

    fn finish(&mut self, mut trailers: HeaderMap) -> io::Result<Bytes> {
        scrub_headers(&self.scrubber, &mut trailers);
        self.end = Some(trailers);
        // A reply to HEAD names a coding and has no body.
        let last = self
            .decoder
            .take()
            .filter(|_| self.outcome.size > 0)
            .map(Decoder::finish)
            .transpose()?;
        Ok([
            self.stream.push(last.unwrap_or_default().into()),
            self.stream.finish(),
        ]
        .concat()
        .into())
    }
}

impl hyper::body::Body for ScrubbedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let next = ready!(self.poll_next(cx));
        Poll::Ready(next.transpose().map(|frame| {
            frame.map_err(|error| {
                self.outcome.status = Status::Failed;
                String::from_utf8_lossy(&self.scrubber.scrub(error.to_string().into())).into()
            })
        }))
    }

    fn is_end_stream(&self) -> bool {
        match &self.end {
            Some(trailers) => trailers.is_empty(),
            None => {
                self.inner.is_end_stream() && self.decoder.is_none() && self.stream.holds_nothing()
            }
        }
    }
}

enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    /// Returns the decoder that the headers call for. They are changed to describe the decoded body.
    fn take_from(headers: &mut HeaderMap) -> Result<Option<Self>, Failure> {
        let opaque =
            || Failure::Failed("the reply was withheld: its compression cannot be scrubbed".into());
        if headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS)
            || list(headers, "grpc-encoding")
                .iter()
                .any(|coding| coding != "identity")
        {
            return Err(opaque());
        }
        let decoder = match list(headers, header::CONTENT_ENCODING).join(",").as_str() {
            "" | "identity" => return Ok(None),
            "gzip" | "x-gzip" => Self::Gzip(MultiGzDecoder::new(Vec::new()).into()),
            "deflate" => Self::Deflate(ZlibDecoder::new(Vec::new()).into()),
            _ => return Err(opaque()),
        };
        headers.remove(header::CONTENT_ENCODING);
        headers.remove(header::CONTENT_LENGTH);
        Ok(Some(decoder))
    }

    fn push(&mut self, input: &[u8]) -> io::Result<Bytes> {
        let feed =
            |decoder: &mut dyn Write| decoder.write_all(input).and_then(|()| decoder.flush());
        let output = match self {
            Self::Gzip(decoder) => feed(decoder).map(|()| decoder.get_mut()),
            Self::Deflate(decoder) => feed(decoder).map(|()| decoder.get_mut()),
        };
        Ok(mem::take(output?).into())
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(decoder) => decoder.finish(),
            Self::Deflate(decoder) => decoder.finish(),
        }
    }
}
