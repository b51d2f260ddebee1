//! Source files of real packages, and transcripts of an agent that reads them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// The file that holds the secret.
pub const PLANTED: &str = "planted.jsonl";

const HALF: usize = 250_000_000;
const TRANSCRIPT: usize = 2_500_000;

/// Writes `scale` times 500 MB, and returns how many bytes that came to.
pub fn write(folder: &Path, packages: &Path, secret: &str, scale: usize) -> Result<usize> {
    let sources = sources(packages)?;
    let mut sources = sources.iter().cycle().enumerate();
    let mut written = 0;
    while let Some((number, source)) = sources.next().filter(|_| written < HALF * scale) {
        let parent = folder.join(format!("source/{}", number / 50));
        fs::create_dir_all(&parent)?;
        // No two files are alike, since a scanner may pass over one that it has seen.
        fs::write(
            parent.join(format!("{number}.py")),
            format!("# {number}\n{source}"),
        )?;
        written += source.len();
    }
    while written < 2 * HALF * scale {
        let transcript = transcript(&mut sources)?;
        fs::write(folder.join(format!("{written}.jsonl")), &transcript)?;
        written += transcript.len();
    }
    fs::write(
        folder.join(PLANTED),
        json!({ "stdout": secret }).to_string(),
    )?;
    Ok(written)
}

/// Transcripts over and over without their line breaks, and then the secret.
pub fn write_line(path: &Path, packages: &Path, secret: &str, bytes: usize) -> Result<()> {
    let sources = sources(packages)?;
    let mut sources = sources.iter().cycle().enumerate();
    let text = (0..10)
        .map(|_| transcript(&mut sources))
        .collect::<Result<String>>()?
        .replace('\n', "");
    let mut file = File::create(path)?;
    for _ in 0..bytes.div_ceil(text.len()) {
        file.write_all(text.as_bytes())?;
    }
    Ok(file.write_all(secret.as_bytes())?)
}

fn transcript<'a>(sources: &mut impl Iterator<Item = (usize, &'a String)>) -> Result<String> {
    let (session, mut transcript) = (uuid()?, String::new());
    while let Some((number, source)) = sources.next().filter(|_| transcript.len() < TRANSCRIPT) {
        transcript += &turn(&session, number, source)?;
    }
    Ok(transcript)
}

fn sources(packages: &Path) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    read_sources(packages, &mut sources)?;
    Ok(sources)
}

fn read_sources(folder: &Path, sources: &mut Vec<String>) -> Result<()> {
    let mut paths: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            read_sources(&path, sources)?;
        } else if path
            .extension()
            .is_some_and(|kind| kind == "py" || kind == "js")
        {
            sources.extend(
                fs::read_to_string(path)
                    .ok()
                    .filter(|text| !text.is_empty()),
            );
        }
    }
    Ok(())
}

/// A tool call and its result. Every turn has a signature, every tenth result is coloured, and every
/// three-hundredth is a screenshot.
fn turn(session: &str, number: usize, source: &str) -> Result<String> {
    let lines = source.lines().take(400).enumerate();
    let result = match number {
        _ if number.is_multiple_of(300) => {
            json!([{ "type": "image", "source": { "data": STANDARD.encode(random(100_000)?) } }])
        }
        _ if number.is_multiple_of(10) => lines
            .take(60)
            .map(|(at, line)| format!("\x1b[32m{at}\x1b[0m:{line}\n"))
            .collect::<String>()
            .into(),
        _ => lines
            .map(|(at, line)| format!("{at:>6}→{line}\n"))
            .collect::<String>()
            .into(),
    };
    let id = format!("toolu_{}", STANDARD.encode(random(18)?));
    let thinking = json!({ "type": "thinking", "thinking": "I should read that file first.", "signature": STANDARD.encode(random(300)?) });
    let call = json!({ "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": format!("/home/dev/project/src/module_{number}.py") } });
    let answer = json!({ "type": "tool_result", "tool_use_id": id, "content": result });
    Ok(record(session, "assistant", json!([thinking, call]))?
        + &record(session, "user", json!([answer]))?)
}

fn record(session: &str, role: &str, content: Value) -> Result<String> {
    let message = json!({ "role": role, "content": content });
    let record = json!({
        "parentUuid": uuid()?, "cwd": "/home/dev/project", "sessionId": session, "type": role, "message": message,
        "uuid": uuid()?, "timestamp": "2026-01-05T10:11:12.345Z",
    });
    Ok(format!("{record}\n"))
}

fn uuid() -> Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/uuid")?
        .trim()
        .to_owned())
}

fn random(length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes)
}
