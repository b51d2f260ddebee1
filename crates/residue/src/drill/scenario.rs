//! The ways in which the command is run, and when each interrupts it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use rustix::process::Signal;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::{Drill, Ending, Trial};

/// How long a command may clean up after a signal that it can catch.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    Normal,
    Cancelled,
    Killed,
    Debug,
    AuthFailure,
    Stall,
    Malformed,
}

impl Scenario {
    pub const ALL: [Self; 7] = [
        Self::Normal,
        Self::Cancelled,
        Self::Killed,
        Self::Debug,
        Self::AuthFailure,
        Self::Stall,
        Self::Malformed,
    ];

    pub fn has_faulty_endpoint(self) -> bool {
        matches!(self, Self::AuthFailure | Self::Stall | Self::Malformed)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Scenario {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

/// Decides, as a trial goes on, which signal the command gets.
pub struct Timing {
    pub scenario: Scenario,
    timeout: Duration,
    patience: Duration,
    midpoint: Midpoint,
    /// When the scenario's own interruption is due.
    due: Option<Duration>,
    sent: Option<(Duration, Ending)>,
}

/// The middle of the command's work. Its start-up varies too much to count from the launch.
enum Midpoint {
    AfterFirstLeak(Duration),
    AfterLaunch(Duration),
}

impl Timing {
    pub fn new(drill: &Drill<'_>, scenario: Scenario, earlier: &[Trial]) -> Self {
        let normal = earlier
            .iter()
            .find(|trial| trial.scenario == Scenario::Normal);
        let half = |milliseconds: u64| Duration::from_millis(milliseconds / 2).min(drill.patience);
        let midpoint = normal.map_or(
            Midpoint::AfterFirstLeak(Duration::from_millis(100)),
            |normal| match normal.leaks.iter().map(|leak| leak.written_ms).min() {
                Some(first) => {
                    Midpoint::AfterFirstLeak(half(normal.duration_ms.saturating_sub(first)))
                }
                None => Midpoint::AfterLaunch(half(normal.duration_ms)),
            },
        );
        Self {
            scenario,
            timeout: drill.timeout,
            patience: drill.patience,
            midpoint,
            due: None,
            sent: None,
        }
    }

    pub fn signal(
        &mut self,
        now: Duration,
        first_leak: Option<Duration>,
        has_requested: bool,
    ) -> Option<Signal> {
        if let Some((sent, _)) = self.sent {
            return (now > sent + GRACE).then_some(Signal::KILL);
        }
        self.due = self.due.or(match (self.scenario, &self.midpoint) {
            (Scenario::Cancelled | Scenario::Killed, Midpoint::AfterFirstLeak(delay)) => {
                first_leak.map(|at| at + *delay)
            }
            (Scenario::Cancelled | Scenario::Killed, Midpoint::AfterLaunch(delay)) => Some(*delay),
            (scenario, _) => {
                (scenario.has_faulty_endpoint() && has_requested).then(|| now + self.patience)
            }
        });
        let (ending, signal) = match self.scenario {
            _ if now >= self.timeout => (Ending::TimedOut, Signal::TERM),
            _ if self.due.is_none_or(|due| now < due) => return None,
            Scenario::Cancelled => (Ending::Interrupted, Signal::INT),
            Scenario::Killed => (Ending::Interrupted, Signal::KILL),
            _ => (Ending::Interrupted, Signal::TERM),
        };
        self.sent = Some((now, ending));
        Some(signal)
    }

    pub fn ending(&self) -> Ending {
        self.sent.map_or(Ending::Exited, |(_, ending)| ending)
    }
}
