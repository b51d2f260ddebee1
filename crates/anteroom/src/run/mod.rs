//! One run, from preflight to receipt. Each step has a file of its own.

pub mod agent;
mod broker;
mod dry_run;
mod flags;
mod hold;
pub mod home;
mod layout;
pub mod log;
mod network;
mod plan;
mod preflight;
pub mod programs;
mod provenance;
pub mod receipt;
mod record;
mod residue;
mod system;
pub mod worktree;

use anteroom_base::Escaped;
use anteroom_journal::Journal;
use anteroom_policy::config::Isolation;
use anteroom_sandbox::{Confinement, Exit, Sandbox, Signals};
use anyhow::{Result, anyhow};

use self::agent::Wiring;
use self::broker::Brokering;
pub use self::flags::Flags;
use self::hold::Holding;
use self::home::Home;
pub use self::layout::{DOOR, OWN_PROGRAMS};
use self::log::DebugLog;
use self::network::Egress;
use self::plan::Plan;
pub use self::plan::check_workspace;
use self::receipt::{Receipt, ReceiptFile, ScratchFate};
use self::record::Record;
use crate::workspace::Place;
use crate::{config, output};

/// The exit status when anteroom itself refuses or fails.
pub const REFUSED: u8 = 125;

pub fn run(flags: Flags) -> Result<u8> {
    let mut log = DebugLog::start();
    let place = Place::here()?;
    check_workspace(&place)?;
    let loaded = config::load_with(&place, flags.layer()?)?;

    let mut plan = Plan::resolve(flags, place, loaded)?;
    hold::plan(&mut plan)?;
    home::imports::plan(&mut plan);
    broker::plan(&mut plan)?;
    let wiring = agent::plan(&mut plan)?;
    network::plan(&mut plan)?;
    let route =
        if plan.flags.network.proxy.is_some() { preflight::Flag::Given } else { preflight::Flag::Absent };
    if plan.flags.dry_run {
        dry_run::print(&plan)?;
        return preflight::check(&plan.config.network.routing, route).map(|_| 0);
    }
    let mut sandbox = spawn_init(plan.config.sandbox.isolation)?;
    let preflight = match preflight::settle(&mut plan.config.network.routing, route) {
        Ok(preflight) => preflight,
        Err(error) => return Err(Record::stop(&plan, error)),
    };
    let receipt_file = plan.flags.receipt.as_deref().map(ReceiptFile::open).transpose()?;
    let approvals = broker::approve(&mut plan)?;

    // From here on there is something to clean up, so no signal may end this process.
    let mut signals = Signals::catch()?;
    let record = Record::begin(&plan, preflight, &mut log)?;
    let (exit, mut receipt) =
        match supervise(&mut plan, &mut sandbox, wiring, approvals, record.journal(), &mut signals, &log) {
            Ok(ended) => ended,
            Err(error) => return Err(record.fail(&plan, error)),
        };
    let journalled = record.complete(&plan, &mut receipt);
    log.step("scratch removed");
    drop(signals);

    match failure_to_start(&plan, &exit) {
        Some(error) => output::report_error(&error),
        None => receipt.deliver(&plan, receipt_file)?,
    }
    // This waits while the kernel takes the namespaces apart.
    drop(sandbox);
    journalled?;
    hold::offer_review(&plan, &receipt.files);
    provenance::offer(&plan, &receipt);
    Ok(exit.status())
}

/// Prepares, runs and closes everything that lies between making the scratch and removing it.
fn supervise(
    plan: &mut Plan,
    sandbox: &mut Sandbox,
    wiring: Wiring,
    approvals: broker::Approvals,
    journal: &Journal,
    signals: &mut Signals,
    log: &DebugLog,
) -> Result<(Exit, Receipt)> {
    let git = home::git::Settings::of(plan);
    let home = Home::prepare(plan, &wiring, git.as_ref())?;
    let bridge = wiring.start_bridge(plan, journal)?;
    let mut brokering = Brokering::start(plan, approvals, git, journal)?;
    let mut egress = Egress::start(plan, &brokering, journal, sandbox.network())?;
    let mut holding = Holding::begin(plan)?;
    log.step("prepared");

    let ran = (|| {
        if plan.is_confined() {
            let init = sandbox.init_pid();
            let unsealed =
                sandbox.mount(plan.layout.mounts(), |path, device| holding.serve_view(path, device, init))?;
            system::note_unsealed(plan, &unsealed);
            log.step("mounted");
        }
        log.step("launching");
        match signals.interruption() {
            Some(signal) => Ok(Exit::Signal(signal)),
            None => anyhow::Ok(sandbox.run(plan.launch(), signals)?),
        }
    })();
    log.step("command ended");
    egress.stop();
    // Whatever went wrong, no process of the command is left, and what it wrote is still to be held.
    plan.notes.extend(bridge.into_iter().flat_map(|bridge| bridge.failures()));
    let files = holding.settle(plan)?;
    provenance::record(plan, &files);
    log.step("files settled");
    let exit = ran?;

    let hosts = egress.finish();
    brokering.stop();
    let residue = residue::scan(plan, &files, &brokering);
    let credentials = brokering.finish(plan)?;
    log.step("closed");
    let settings = home.iter().flat_map(Home::changed_executable_settings);
    let receipt = Receipt {
        id: plan.id.clone(),
        status: exit.status(),
        duration_ms: log.elapsed_ms(),
        files,
        hosts,
        credentials,
        residue,
        changed_settings: settings.map(|path| path.to_string_lossy().into_owned()).collect(),
        scratch: ScratchFate::default(),
        weakened: plan.weakened.clone(),
        notes: plan.notes.clone(),
    };
    Ok((exit, receipt))
}

fn spawn_init(isolation: Isolation) -> Result<Sandbox, anteroom_sandbox::Error> {
    Sandbox::spawn(match isolation {
        Isolation::Namespaces => Confinement::Namespaces,
        Isolation::None => Confinement::None,
    })
}

/// Only the sandbox can tell, since a command may exist in the private home or among held files alone.
fn failure_to_start(plan: &Plan, exit: &Exit) -> Option<anyhow::Error> {
    let program = Escaped::path(plan.program());
    match exit {
        Exit::NotFound
            if anteroom_base::programs::find(plan.program(), &plan.search_path(), &plan.place.cwd)
                .is_some() =>
        {
            Some(anyhow!(
                "{program} or its interpreter is not visible inside; show its folder with --allow-read"
            ))
        }
        Exit::NotFound => Some(anyhow!(
            "{program}: command not found; check its spelling, and that it is installed and on PATH"
        )),
        Exit::NotExecutable { cause } => {
            Some(anyhow!("{program} cannot be executed: {cause}; it must be a program with mode +x"))
        }
        Exit::Code(_) | Exit::Signal(_) => None,
    }
}
