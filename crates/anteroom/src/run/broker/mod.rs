//! A run's credentials: its place at the broker, and the session that serves it.

mod credentials;
mod logins;
mod signing;

use std::sync::Arc;
use std::thread::JoinHandle;

use anteroom_base::{Escaped, Secret, threads};
use anteroom_broker::{Attachment, Control, Door, Kind, Name, PushCheck, Run, Session, SessionPlan, Vault};
use anteroom_egress::Dialer;
use anteroom_hold::{Hold, Review};
use anteroom_journal::{Journal, Program};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tokio::sync::oneshot;

pub use self::credentials::bind;
use self::logins::Logins;
use super::home::git;
use super::receipt::{Line, some_of};
use super::{DOOR, Plan};
use crate::commands::custody::{DOOR_VARIABLE, GIT_SSH_COMMAND, Passphrase};

#[derive(clap::Args)]
pub struct BrokerFlags {
    /// Approve the run for this vault credential in advance, and allow its hosts; needs the passphrase
    #[arg(long, value_name = "NAME")]
    grant: Vec<Name>,
    #[command(flatten)]
    passphrase: Passphrase,
}

/// `None` where the vault is locked, or there is none.
pub struct Approvals(Option<Attachment>);

pub struct Brokering {
    session: Session,
    dialer: Arc<Dialer>,
    logins: Option<Logins>,
    signing: Option<signing::Watch>,
    /// Dropping it ends the thread.
    stop: Option<oneshot::Sender<()>>,
    thread: JoinHandle<()>,
}

#[derive(Serialize)]
pub struct Report {
    granted: Vec<Name>,
    credential_refusals: Vec<String>,
}

pub fn plan(plan: &mut Plan) -> Result<()> {
    anteroom_broker::find_programs_in(plan.programs().folders());
    if !plan.is_confined() {
        plan.set(DOOR_VARIABLE, plan.scratch.door(), "the way to the supervisor");
    }
    if Vault::exists(&plan.place.dirs) {
        route_git_over_ssh(plan);
    }
    credentials::plan(plan)?;
    logins::plan(plan)
}

fn route_git_over_ssh(plan: &mut Plan) {
    if !has_variable(plan, "GIT_SSH_COMMAND") {
        let reason = "git over SSH, with the key outside";
        plan.set("GIT_SSH_COMMAND", GIT_SSH_COMMAND, reason);
        plan.set("GIT_SSH_VARIANT", "ssh", reason);
    }
}

/// Takes the run's place at the broker, with the person's proof if anything is granted.
pub fn approve(plan: &mut Plan) -> Result<Approvals> {
    let BrokerFlags { grant, passphrase } = &plan.flags.broker;
    let grants = grant.clone();
    let Some(mut control) = Control::connect(&plan.place.dirs)? else {
        ensure!(grants.is_empty() || Vault::exists(&plan.place.dirs), anteroom_broker::Error::NoVault);
        ensure!(grants.is_empty(), "--grant needs the vault, which is locked; run `anteroom vault unlock`");
        return Ok(Approvals(None));
    };
    if !grants.is_empty() {
        control.prove(&passphrase.get("--grant needs the vault's passphrase")?)?;
    }
    let attachment = control.attach(Some(run(plan)), grants.clone())?;
    for credential in attachment.credentials.iter().filter(|it| !matches!(it.kind, Kind::Ssh { .. })) {
        if grants.contains(&credential.name) {
            credentials::check_route(plan, credential.name.as_str(), &credential.binding.hosts)?;
            credential.binding.hosts.iter().for_each(|rule| plan.config.network.allow(rule.clone()));
        }
        for name in &credential.variables {
            if !has_variable(plan, name) {
                plan.set(
                    name,
                    anteroom_broker::placeholder(name),
                    "a placeholder; the value is in the vault",
                );
            }
        }
    }
    Ok(Approvals(Some(attachment)))
}

impl Brokering {
    pub fn start(
        plan: &mut Plan,
        approvals: Approvals,
        git: Option<git::Settings>,
        journal: &Journal,
    ) -> Result<Self> {
        let dialer = Arc::new(Dialer::new(plan.config.network.clone())?);
        let logins = Logins::of(plan)?;
        let signing = git.as_ref().and_then(|git| signing::Watch::begin(plan, git));
        let runtime = threads::runtime(1..=512).context("cannot start the broker's session")?;
        let entered = runtime.enter();
        let session = Session::new(SessionPlan {
            dirs: plan.place.dirs.clone(),
            journal: journal.clone(),
            run: Some(run(plan)),
            secrets: credentials::all(plan)?,
            logins: logins.as_ref().map(|logins| logins.prepare(plan)).transpose()?.unwrap_or_default(),
            signer: git.and_then(|git| signing::signer(plan, &git)),
            vault: approvals.0,
            dial: dialer.clone(),
            push_check: Some(push_check(plan)),
        })?;
        let outside = plan.scratch.door();
        let inside = if plan.is_confined() { DOOR.into() } else { outside.clone() };
        Door { outside, inside }.open(session.clone())?;
        drop(entered);

        let ((stop, stopped), served) = (oneshot::channel(), session.clone());
        let thread = threads::spawn("broker", move || {
            let _ = runtime.block_on(stopped);
            runtime.block_on(served.settled());
            runtime.shutdown_background();
        });
        Ok(Self {
            session,
            dialer,
            logins,
            signing,
            stop: Some(stop),
            thread: thread.context("cannot start the broker's session")?,
        })
    }

    pub fn session(&self) -> Option<&Session> {
        Some(&self.session).filter(|session| !session.hosts().is_empty())
    }

    /// The values that the supervisor has read for this run, by their credentials' names.
    pub fn values(&self) -> Vec<(Name, Secret)> {
        self.session.values()
    }

    pub fn dialer(&self) -> Arc<Dialer> {
        self.dialer.clone()
    }

    /// Begins to cancel what the run left unfinished.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    /// Waits for that, and ends the run's approvals.
    pub fn finish(mut self, plan: &mut Plan) -> Result<Report> {
        self.stop();
        ensure!(self.thread.join().is_ok(), "the broker's session crashed");
        self.logins.map(|logins| logins.finish(plan)).transpose()?;
        if let Some(signing) = self.signing {
            signing.finish(plan);
        }
        Ok(Report { granted: plan.flags.broker.grant.clone(), credential_refusals: self.session.refusals() })
    }
}

impl Report {
    pub fn lines(&self) -> Vec<Line> {
        let text =
            || format!("refused: {}; see `anteroom audit activity`", some_of(&self.credential_refusals));
        (!self.credential_refusals.is_empty()).then(|| Line::warning("broker", text())).into_iter().collect()
    }
}

fn run(plan: &Plan) -> Run {
    Run { id: plan.id.clone(), program: Program::named(plan.program()) }
}

fn has_variable(plan: &Plan, name: &str) -> bool {
    plan.variables.iter().any(|variable| variable.name == name)
}

/// A push asks first while any local branch has content that the person has not released.
fn push_check(plan: &Plan) -> PushCheck {
    let (place, section) = (plan.place.clone(), plan.config.hold.clone());
    Arc::new(move || {
        let in_git = Hold::open(&place.dirs, &place.workspace, &section)
            .and_then(Review::open)
            .and_then(|it| it.in_git());
        let Ok(mut carried) = in_git else {
            return Some("the push could not be checked for held content".into());
        };
        carried.retain(|held| !held.branches.is_empty());
        let paths = some_of(carried.iter().map(|held| Escaped::path(&held.path)));
        (!carried.is_empty()).then(|| format!("this push may carry held content: {paths}"))
    })
}
