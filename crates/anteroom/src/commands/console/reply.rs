//! The one way in which data reaches the page: as JSON whose strings hide nothing.

use std::path::Path;

use anteroom_base::{Dirs, Escaped};
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};

pub type Reply = Result<Json<Value>, Refusal>;

pub struct Refusal {
    status: StatusCode,
    message: String,
}

/// Runs work that may wait on files, locks or sockets away from the server's thread.
pub async fn reply<T: Serialize>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Reply {
    let encoded = move || {
        let mut value = serde_json::to_value(work()?)?;
        reveal(&mut value);
        anyhow::Ok(Json(value))
    };
    let done = tokio::task::spawn_blocking(encoded)
        .await
        .unwrap_or_else(|panic| Err(panic.into()));
    done.map_err(|error| Refusal::new(StatusCode::CONFLICT, format!("{error:#}")))
}

/// Spells out control and invisible characters, with which text could pose as other text.
fn reveal(value: &mut Value) {
    match value {
        Value::String(text) => *text = revealed(text),
        Value::Array(items) => items.iter_mut().for_each(reveal),
        Value::Object(fields) => fields.values_mut().for_each(reveal),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Tabs stay, since they only indent.
fn revealed(text: &str) -> String {
    text.split('\t')
        .map(|piece| Escaped::new(piece).to_string())
        .collect::<Vec<_>>()
        .join("\t")
}

/// A path as the page shows it, with `~` for the home folder.
pub fn shown(dirs: &Dirs, path: &Path) -> String {
    match path.strip_prefix(&dirs.home) {
        Ok(rest) => format!("~/{}", Escaped::path(rest)),
        Err(_) => Escaped::path(path).to_string(),
    }
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    pub fn no_link() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "this needs an unused link from `anteroom console`",
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.status,
            Json(json!({ "error": revealed(&self.message) })),
        )
            .into_response()
    }
}
