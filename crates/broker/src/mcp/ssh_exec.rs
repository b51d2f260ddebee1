//! The `ssh_exec` tool.

use rmcp::schemars;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Tools, invalid};
use crate::pipeline::Directions;
use crate::ssh::{Input, Output};
use crate::wire::{self, Blob};
use crate::{Exec, Failure, Kind, Name};

/// A command that prints more is stopped.
const MAX_OUTPUT: usize = 8 << 20;
const MAX_COMMAND: usize = 32 << 10;

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// The name of an SSH credential, from `list_credentials`.
    connection: String,
    /// A command line for the server's shell. It gets no terminal and no input.
    command: String,
    /// From 1 to 600; 30 unless given.
    timeout_seconds: Option<u64>,
}

impl Tools {
    pub(super) async fn ssh_exec(&self, arguments: Arguments) -> Result<Value, Failure> {
        let Arguments {
            connection,
            command,
            timeout_seconds,
        } = arguments;
        let name: Name = connection.parse().map_err(invalid("connection"))?;
        if command.trim().is_empty() || command.len() > MAX_COMMAND {
            return Err(invalid("command")(format!(
                "it is from 1 byte to {} KiB",
                MAX_COMMAND >> 10
            )));
        }
        let timeout = Some(super::timeout(timeout_seconds)?);
        let (credentials, locked) = self.session.list().await;
        let found = credentials
            .iter()
            .find(|known| known.name == name && matches!(known.kind, Kind::Ssh { .. }));
        let unknown = || {
            Failure::Invalid(format!(
                "no SSH connection is named {name}; see `list_credentials`"
            ))
        };
        let endpoint = found
            .and_then(|found| found.binding.only_endpoint())
            .ok_or_else(|| locked.unwrap_or_else(unknown))?;

        let exec = Exec {
            endpoint,
            user: None,
            command,
            git_protocol: None,
        };
        let mut stream = self
            .session
            .ssh(
                exec,
                Directions {
                    credential: Some(name),
                    concern: None,
                    timeout,
                },
            )
            .await?;
        // A quick command may have ended already, and its output is still there to read.
        let _ = wire::send(&mut stream, &Input::End).await;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut reply = Map::new();
        let ended = loop {
            // The SSH library joins packets for a reader that lags, up to its window of 2 MiB.
            match wire::receive(&mut stream, wire::LARGE).await? {
                Output::Stdout(Blob(data)) => stdout.extend_from_slice(&data),
                Output::Stderr(Blob(data)) => stderr.extend_from_slice(&data),
                Output::Ended(ended) => break Some(ended),
            }
            if stdout.len() + stderr.len() > MAX_OUTPUT {
                reply.insert(
                    "note".into(),
                    format!("stopped after {} MiB of output", MAX_OUTPUT >> 20).into(),
                );
                break None;
            }
        };
        drop(stream);
        reply.extend(
            ended
                .iter()
                .flatten()
                .map(|&code| ("exit_code".into(), code.into())),
        );
        for (key, output) in [("stdout", stdout), ("stderr", stderr)] {
            self.replies
                .put(&mut reply, key, self.session.scrub_all(output).await?)
                .await?;
        }
        match ended {
            Some(Err(failure)) => Err(Failure::Failed(format!(
                "{failure}; output so far: {}",
                Value::from(reply)
            ))),
            _ => Ok(reply.into()),
        }
    }
}
