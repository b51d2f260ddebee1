//! The supervisor's loop while the command runs: keys in, output out, signals and job control across.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use libc::{SIGCONT, SIGWINCH};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionbio, retry_on_intr};

use crate::error::During;
use crate::protocol::{Event, Order, Stop};
use crate::signals::{StopScope, stop};
use crate::terminal::Terminal;
use crate::{Error, Exit, Sandbox, Signals};

pub(crate) struct Relay<'a> {
    sandbox: &'a Sandbox,
    terminal: Option<Terminal>,
    /// The master side of the command's terminal.
    master: Option<File>,
    /// Keys that the command's terminal has had no room for yet.
    keys: Vec<u8>,
    /// Whether the command has been given the keyboard.
    foreground: bool,
}

#[derive(Clone, Copy)]
enum Ready {
    Signal,
    Event,
    Output,
    Keyboard,
    RoomForKeys,
}

impl<'a> Relay<'a> {
    pub(crate) fn new(sandbox: &'a Sandbox, terminal: Option<Terminal>) -> Self {
        let foreground = terminal
            .as_ref()
            .is_some_and(|terminal| terminal.plan().foreground);
        Self {
            sandbox,
            terminal,
            master: None,
            keys: Vec::new(),
            foreground,
        }
    }

    pub(crate) fn until_the_end(mut self, signals: &mut Signals) -> Result<Exit, Error> {
        loop {
            for ready in self.wait(signals).during("wait for the command")? {
                match ready {
                    Ready::Signal => signals
                        .pending()
                        .into_iter()
                        .for_each(|signal| self.on_signal(signal)),
                    Ready::Output => _ = self.show_output(),
                    Ready::Keyboard => self.read_keys(),
                    Ready::RoomForKeys => self.pass_keys(),
                    Ready::Event => {
                        if let Some(exit) = self.on_event()? {
                            return Ok(exit);
                        }
                    }
                }
            }
        }
    }

    fn wait(&self, signals: &Signals) -> io::Result<Vec<Ready>> {
        let mut wanted: Vec<(Ready, BorrowedFd, PollFlags)> =
            vec![(Ready::Signal, signals.as_fd(), PollFlags::IN)];
        if let (Some(terminal), Some(master)) = (&self.terminal, &self.master) {
            wanted.push((Ready::Output, master.as_fd(), PollFlags::IN));
            if !self.keys.is_empty() {
                wanted.push((Ready::RoomForKeys, master.as_fd(), PollFlags::OUT));
            } else if terminal.is_raw() {
                wanted.push((Ready::Keyboard, terminal.keyboard.as_fd(), PollFlags::IN));
            }
        }
        // Last, because a stop makes what was ready before it stale.
        wanted.push((Ready::Event, self.sandbox.channel().as_fd(), PollFlags::IN));
        let mut polled: Vec<_> = wanted
            .iter()
            .map(|&(_, fd, flags)| PollFd::from_borrowed_fd(fd, flags))
            .collect();
        retry_on_intr(|| poll(&mut polled, None))?;
        Ok(wanted
            .iter()
            .zip(polled)
            .filter(|(_, fd)| !fd.revents().is_empty())
            .map(|(want, _)| want.0)
            .collect())
    }

    fn on_event(&mut self) -> Result<Option<Exit>, Error> {
        let event = self.sandbox.next_event()?;
        match (event.message, event.descriptor) {
            (Event::Terminal, Some(master)) => {
                ioctl_fionbio(&master, true).during("set up the command's terminal")?;
                self.master = Some(master.into());
                self.take_terminal();
            }
            (Event::Stopped(why), _) => self.on_stop(why),
            (Event::Ended(exit), _) => {
                while self.show_output() {}
                return Ok(Some(exit));
            }
            _ => return Err(Error::Vanished),
        }
        Ok(None)
    }

    fn on_signal(&mut self, signal: c_int) {
        match signal {
            SIGWINCH => self.copy_size(),
            SIGCONT => self.take_terminal(),
            _ => {}
        }
        if signal != SIGWINCH {
            self.sandbox.order(&Order::Signal(signal));
        }
    }

    fn on_stop(&mut self, why: Stop) {
        let wants_keyboard = matches!(why, Stop::Reading | Stop::Writing);
        let may_have_it = self.terminal.as_ref().is_some_and(Terminal::is_ours);
        if wants_keyboard && may_have_it {
            // At the start the settings may have been those of a shell that was reading its next line.
            if let (false, Some(terminal), Some(master)) =
                (self.foreground, &self.terminal, &self.master)
            {
                terminal.copy_settings_to(master);
            }
            self.foreground = true;
            self.sandbox.order(&Order::Foreground);
        } else if why != Stop::Forced || self.terminal.is_some() {
            self.stop_too(why);
        } else {
            // A SIGSTOP with no terminal is a debugger's or the command's own, and so is the SIGCONT.
            return;
        }
        self.take_terminal();
        self.sandbox.order(&Order::Signal(SIGCONT));
    }

    /// Hands the terminal back to the shell until it continues this job.
    fn stop_too(&mut self, why: Stop) {
        // One read's worth: a process that outlives the stop could write without end.
        self.show_output();
        // A raw terminal sent no signal, so the rest of a pipeline has not heard of the Ctrl-Z.
        let raw = self.terminal.as_ref().is_some_and(Terminal::is_raw);
        self.terminal.iter_mut().for_each(Terminal::restore);
        let scope = if raw {
            StopScope::Job
        } else {
            StopScope::Process
        };
        anteroom_base::suspension::when_idle(|| stop(why.signal(), scope));
    }

    fn take_terminal(&mut self) {
        let Some(terminal) = self.terminal.as_mut().filter(|_| self.master.is_some()) else {
            return;
        };
        if self.foreground && terminal.is_ours() {
            // A terminal that refuses has hung up, which the next read finds.
            let _ = terminal.make_raw();
        }
        self.copy_size();
    }

    fn copy_size(&self) {
        if let (Some(terminal), Some(master)) = (&self.terminal, &self.master) {
            terminal.copy_size_to(master);
        }
    }

    /// Copies what the command has written to the screen. Returns true if there was any.
    fn show_output(&mut self) -> bool {
        let (Some(terminal), Some(master)) = (&mut self.terminal, &mut self.master) else {
            return false;
        };
        let mut buffer = [0; 16 * 1024];
        match master.read(&mut buffer) {
            Ok(length @ 1..) => {
                // Output for a terminal that has hung up is dropped, so that the command can finish.
                let _ = write_waiting(&terminal.screen, &buffer[..length]);
                return true;
            }
            Err(error) if is_transient(&error) => {}
            _ => self.master = None,
        }
        false
    }

    fn read_keys(&mut self) {
        let Some(terminal) = &mut self.terminal else {
            return;
        };
        let mut buffer = [0; 4096];
        match terminal.keyboard.read(&mut buffer) {
            Ok(length @ 1..) => self.keys.extend(&buffer[..length]),
            Err(error) if is_transient(&error) => {}
            // Closing the master hangs up the command's terminal as this one was.
            _ => self.master = None,
        }
        self.pass_keys();
    }

    fn pass_keys(&mut self) {
        match self.master.as_mut().map(|master| master.write(&self.keys)) {
            Some(Ok(length)) => drop(self.keys.drain(..length)),
            Some(Err(error)) if is_transient(&error) => {}
            _ => self.keys.clear(),
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// Writes all the bytes to a terminal that another program may have left non-blocking.
fn write_waiting(mut screen: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match screen.write(bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(error) if is_transient(&error) => {
                retry_on_intr(|| poll(&mut [PollFd::new(screen, PollFlags::OUT)], None))?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
