//! Why a run's network cannot be set up, or widened, as asked.

use std::io;

use anteroom_base::{Escaped, FileError};
use anteroom_policy::network::{Host, HostRule};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Journal(#[from] anteroom_journal::Error),
    #[error(transparent)]
    Authorities(#[from] anteroom_broker::Error),
    #[error("cannot set up the run's network: {0}; `anteroom doctor` checks this machine")]
    Start(io::Error),
    #[error("cannot make the run's certificate authority: {0}")]
    Authority(#[from] rcgen::Error),
    #[error(
        "cannot listen on port {port} inside the run: {cause}; stop the run's own server on it first"
    )]
    Inside { port: u16, cause: io::Error },
    #[error("cannot expose port {port}: {cause}; free it on this machine, or choose another")]
    Expose { port: u16, cause: io::Error },
    #[error("port {0} cannot both lead out of the run and be exposed; choose one")]
    BothWays(u16),
    #[error(
        "the literal address {0} cannot be reached from a run; allow a name that resolves to it"
    )]
    Unroutable(Host),
    #[error("cannot allow {0}: `deny_hosts` or `limit_hosts` in the config rules it out")]
    RuledOut(HostRule),
    #[error("the proxy's login is missing: set {} to `user:password`", Escaped::new(.0))]
    LoginUnset(String),
    #[error("the proxy's login in {} must be one line, `user:password`", Escaped::new(.0))]
    LoginMalformed(String),
}
