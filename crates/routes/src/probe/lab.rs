//! The helper process in which trials run, seen from both sides.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::trial::{Observed, Trial};
use super::{ProbeError, namespace};

/// A started helper, waiting for its trials.
pub struct Lab {
    helper: Child,
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "network", rename_all = "lowercase")]
pub enum Network {
    /// It has loopback alone, and every name of a trial resolves there.
    Private,
    /// The kernel refused a namespace. Only loopback addresses can be asked for.
    Shared { refusal: String },
}

#[derive(Serialize, Deserialize)]
struct Request {
    /// The mount namespace that a private helper has left, and must not mount in.
    left: Option<PathBuf>,
    jobs: usize,
    trials: Vec<Trial>,
}

/// One line of the helper's output: a trial's position and its result.
type Reply = Result<(usize, Observed), String>;

impl Lab {
    /// Starts the helper process. `helper` makes a command that calls [`serve`].
    pub fn start(helper: impl Fn() -> Command) -> Result<Self, ProbeError> {
        let spawn =
            |command: &mut Command| command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        Ok(match namespace::enter(&mut helper()).and_then(spawn) {
            Ok(helper) => Self {
                helper,
                network: Network::Private,
            },
            Err(cause) => Self {
                helper: spawn(&mut helper())?,
                network: Network::Shared {
                    refusal: cause.to_string(),
                },
            },
        })
    }

    /// Runs `jobs` trials at a time, and returns their results in order.
    pub(super) fn run(
        mut self,
        trials: Vec<Trial>,
        jobs: usize,
        mut progress: impl FnMut(),
    ) -> Result<Vec<Observed>, ProbeError> {
        let mut results = vec![None; trials.len()];
        let left = (self.network == Network::Private)
            .then(namespace::current)
            .transpose()?;
        let request =
            serde_json::to_vec(&Request { left, jobs, trials }).map_err(io::Error::from)?;
        self.helper
            .stdin
            .take()
            .expect("it is piped")
            .write_all(&request)?;
        for line in BufReader::new(self.helper.stdout.take().expect("it is piped")).lines() {
            let reply: Reply = serde_json::from_str(&line?).map_err(io::Error::from)?;
            let (position, observed) = reply.map_err(ProbeError::Helper)?;
            results[position] = Some(observed);
            progress();
        }
        Option::from_iter(results)
            .ok_or_else(|| ProbeError::Helper("its helper ended early".to_owned()))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // With its pipes closed, the helper ends at its next read or write.
        self.helper.stdout = None;
        let _ = self.helper.wait();
    }
}

/// Runs the helper process, which reads trials from stdin and writes their results to stdout.
pub fn serve() -> io::Result<()> {
    let input = io::read_to_string(io::stdin())?;
    if input.is_empty() {
        return Ok(());
    }
    let request: Request = serde_json::from_str(&input)?;
    let reply = |reply: Reply| writeln!(io::stdout().lock(), "{}", serde_json::to_string(&reply)?);
    if let Some(Err(error)) = request
        .left
        .as_ref()
        .map(|left| namespace::resolve_privately(left, &request.trials))
    {
        return reply(Err(error.to_string()));
    }
    let queue = Mutex::new(request.trials.iter().enumerate());
    let next = || queue.lock().expect("nothing panics under it").next();
    let work = || {
        while let Some((position, trial)) = next() {
            let result = trial.run().map(|observed| (position, observed));
            if reply(result.map_err(|cause| cause.to_string())).is_err() {
                break;
            }
        }
    };
    namespace::ending_orphans(|| {
        std::thread::scope(|scope| {
            // At the limit on processes, fewer threads share the same queue.
            (1..request.jobs).for_each(|_| drop(anteroom_base::threads::spawn_in(scope, work)));
            work();
        })
    })
}
