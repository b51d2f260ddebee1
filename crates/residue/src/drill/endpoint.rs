//! The drill's server on loopback.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anteroom_base::threads;
use serde_json::json;
use tiny_http::{Header, Response, Server};

use super::Scenario;

pub struct Endpoint {
    server: Arc<Server>,
    requests: Arc<AtomicU64>,
}

impl Endpoint {
    /// Starts the endpoint. A failing reply quotes `canary`, as servers quote the request that they
    /// reject.
    pub fn start(scenario: Scenario, canary: &str) -> io::Result<Self> {
        let server = Arc::new(
            threads::catch_refusal(|| Server::http("127.0.0.1:0"))?.map_err(io::Error::other)?,
        );
        let endpoint = Self {
            server: server.clone(),
            requests: Arc::default(),
        };
        let requests = endpoint.requests.clone();
        let rejection = json!({ "type": "error", "error": { "type": "authentication_error", "message": canary } });
        let reply = match scenario {
            Scenario::AuthFailure => Some((401, rejection.to_string())),
            Scenario::Malformed => Some((200, format!("{{\"content\": [\"{canary}\", }}"))),
            Scenario::Stall => None,
            _ => Some((200, "{}".to_owned())),
        };
        threads::spawn("endpoint", move || {
            let json = Header::from_bytes("content-type", "application/json")
                .expect("the header is valid");
            let mut stalled = Vec::new();
            for request in server.incoming_requests() {
                // A probe of connectivity is not yet the command's real work.
                requests.fetch_add(
                    u64::from(*request.method() != tiny_http::Method::Head),
                    Relaxed,
                );
                let Some((status, body)) = &reply else {
                    stalled.push(request);
                    continue;
                };
                let _ = request.respond(
                    Response::from_string(body)
                        .with_status_code(*status)
                        .with_header(json.clone()),
                );
            }
        })?;
        Ok(endpoint)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
