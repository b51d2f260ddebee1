//! Keeps what is too large for an agent's context in a file.

use std::path::PathBuf;

use anteroom_base::OnPath;
use anteroom_base::secret::random_hex;
use serde_json::{Map, Value};

use crate::Failure;

const MAX_INLINE: usize = 32 << 10;
const PREVIEW: usize = 1 << 10;

/// A folder that the agent can read and cannot write, and that goes when the session does.
#[derive(Clone)]
pub struct Replies {
    pub folder: PathBuf,
    /// The same folder as the agent sees it.
    pub shown_as: PathBuf,
}

impl Replies {
    /// Puts scrubbed `content` under `key`, or else `KEY_file`, `KEY_bytes` and `KEY_preview`.
    pub(super) async fn put(
        &self,
        reply: &mut Map<String, Value>,
        key: &str,
        content: Vec<u8>,
    ) -> Result<(), Failure> {
        let text = str::from_utf8(&content).ok();
        if let Some(text) = text.filter(|text| text.len() <= MAX_INLINE) {
            reply.insert(key.into(), text.into());
            return Ok(());
        }
        let name = format!("reply-{}", random_hex::<6>());
        let path = self.folder.join(&name);
        let written = tokio::fs::write(&path, &content)
            .await
            .on_path("keep the reply in", &path);
        written.map_err(|error| Failure::Failed(error.to_string()))?;
        reply.insert(
            format!("{key}_file"),
            self.shown_as.join(name).to_string_lossy().into(),
        );
        reply.insert(format!("{key}_bytes"), content.len().into());
        reply.extend(text.map(|text| {
            (
                format!("{key}_preview"),
                text[..text.floor_char_boundary(PREVIEW)].into(),
            )
        }));
        Ok(())
    }
}
