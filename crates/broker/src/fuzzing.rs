//! The parsers of what comes from inside a run, for fuzzers and property tests.

use crate::session::DoorRequest;
use crate::ssh::Input;
use crate::wire;

/// Reads `bytes` as the frames at a run's door. Returns true if the first one was understood.
pub fn knock(mut bytes: &[u8]) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .expect("it needs no resource");
    runtime.block_on(async {
        let knock = wire::receive::<DoorRequest>(&mut bytes, wire::SMALL).await;
        while wire::receive::<Input>(&mut bytes, wire::SMALL)
            .await
            .is_ok()
        {}
        knock.is_ok()
    })
}

/// Reads one line of MCP. Returns true if it is a message.
pub fn mcp(line: &[u8]) -> bool {
    crate::mcp::frames::parse(line).is_ok()
}

/// Returns true if the broker would sign these bytes.
pub fn signable(object: &[u8]) -> bool {
    crate::signing::kind_of(object).is_some()
}
