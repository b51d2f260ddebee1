//! Questions for the person, asked only where there is one.

use std::io::{self, BufRead, IsTerminal, Write};

use rustix::termios::{self, QueueSelector};

/// Whether a question can be both seen and answered.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks on stderr. An empty line is no answer, and neither is the lack of a terminal.
pub fn ask(question: &str) -> io::Result<Option<String>> {
    if !is_interactive() {
        return Ok(None);
    }
    write!(anstream::stderr(), "{question} ")?;
    let mut answer = String::new();
    io::stdin().lock().read_line(&mut answer)?;
    Ok(Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()))
}

/// Anything but a yes is a no.
pub fn confirm(question: &str) -> io::Result<bool> {
    let answer = ask(&format!("{question} [y/N]"))?;
    Ok(answer.is_some_and(|answer| matches!(answer.to_ascii_lowercase().as_str(), "y" | "yes")))
}

/// A key that was pressed before a question was shown must not answer it.
pub fn discard_typed() -> io::Result<()> {
    Ok(termios::tcflush(io::stdin(), QueueSelector::IFlush)?)
}
