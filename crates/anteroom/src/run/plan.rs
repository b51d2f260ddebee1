//! Flags, config and the host's facts, resolved into the one value that a run follows.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anteroom_base::canonical_so_far;
use anteroom_base::{Escaped, RunId, TrustedPrograms};
use anteroom_policy::agents::{self, Agent};
use anteroom_policy::config::{Config, Isolation};
use anteroom_policy::environment::{self, Inherited, Reason, Variable};
use anteroom_sandbox::runs::Scratch;
use anteroom_sandbox::{Identity, Launch};
use anyhow::{Result, bail, ensure};

use super::layout::{self, Layout};
use super::{Flags, home, system};
use crate::config::{self, Loaded};
use crate::workspace::{Place, repository_root};

/// Making one changes nothing on disk.
pub struct Plan {
    pub id: RunId,
    pub flags: Flags,
    pub place: Place,
    pub config: Config,
    pub agent: Option<Agent>,
    /// The launcher's environment, secrets included.
    pub inherited: Inherited,
    /// The run's environment.
    pub variables: Vec<Variable>,
    pub scratch: Scratch,
    /// Empty under `--isolation none`.
    pub layout: Layout,
    /// Each protection that this run has less of than usual.
    pub weakened: Vec<String>,
    /// What the person should know, though no protection is weakened by it.
    pub notes: Vec<String>,
}

impl Plan {
    pub fn resolve(flags: Flags, place: Place, Loaded { config, untrusted }: Loaded) -> Result<Self> {
        let id = RunId::random();
        let inherited = config::inherited();
        let agent = agents::of_program(flags.command[0].as_ref(), &config.agents);
        let mut plan = Self {
            variables: environment::choose_variables(
                &inherited,
                &config.sandbox,
                agent.as_ref(),
                &place.dirs.home,
            ),
            scratch: Scratch::at(scratch_folder(&place, &id)?),
            layout: Layout::new(&place),
            weakened: Vec::new(),
            notes: Vec::new(),
            id,
            flags,
            place,
            config,
            agent,
            inherited,
        };
        if !untrusted.is_empty() {
            let keys = untrusted.join(", ");
            plan.notes.push(format!(
                "anteroom.toml is not trusted, so these are ignored: {}; see `anteroom trust`",
                Escaped::new(&keys)
            ));
        }
        plan.allow_agent_hosts();
        plan.set_own_variables();
        if plan.is_confined() {
            system::plan(&mut plan)?;
        } else {
            plan.weakened.push(
                "--isolation none: the kernel enforces nothing, so your files and any host are within reach"
                    .into(),
            );
        }
        Ok(plan)
    }

    pub fn is_confined(&self) -> bool {
        self.config.sandbox.isolation == Isolation::Namespaces
    }

    pub fn program(&self) -> &Path {
        self.flags.command[0].as_ref()
    }

    /// The host's folder that is `HOME` inside. Under `--isolation none` there is none.
    pub fn private_home(&self) -> Option<PathBuf> {
        let lasting = || canonical_so_far(&home::folder(&self.place.dirs.workspace(&self.place.workspace)));
        self.is_confined()
            .then(|| if self.config.sandbox.ephemeral { self.scratch.home() } else { lasting() })
    }

    /// Sets a variable of the run, in the place of any earlier one of that name.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>, reason: &'static str) {
        self.variables.retain(|variable| variable.name != name);
        self.variables.push(Variable {
            name: name.to_owned(),
            value: value.into(),
            reason: Reason::Needed(reason),
        });
    }

    /// The names of the launcher's variables that the run does not get.
    pub fn withheld(&self) -> Vec<&str> {
        let passes = |name: &str| self.variables.iter().any(|variable| variable.name == name);
        self.inherited.keys().map(String::as_str).filter(|name| !passes(name)).collect()
    }

    pub fn search_path(&self) -> Vec<PathBuf> {
        let usual = OsString::from("/usr/local/bin:/usr/bin:/bin");
        env::split_paths(self.inherited.get("PATH").unwrap_or(&usual)).collect()
    }

    /// Returns the programs that the supervisor may start: those outside all that this run can write.
    pub fn programs(&self) -> TrustedPrograms {
        let path = env::join_paths(self.search_path()).unwrap_or_default();
        TrustedPrograms::on_path(&path, self.config.sandbox.allow_write.iter().chain([&self.place.workspace]))
    }

    pub fn launch(&self) -> Launch {
        let wired = self.agent.iter().flat_map(|agent| &agent.profile.arguments).map(OsString::from);
        Launch {
            program: self.flags.command[0].clone(),
            arguments: wired.chain(self.flags.command[1..].iter().cloned()).collect(),
            environment: self.variables.iter().map(|it| (it.name.clone().into(), it.value.clone())).collect(),
            folder: self.place.cwd.clone().into(),
        }
    }

    /// An agent's API hosts are those of its profile, and the server that the person points it at.
    fn allow_agent_hosts(&mut self) {
        let Some(Agent { profile, .. }) = &self.agent else { return };
        let network = &mut self.config.network;
        profile.hosts.iter().for_each(|rule| network.allow(rule.clone()));
        for server in profile.keys.iter().filter_map(|key| key.chosen_server(&self.inherited)) {
            if server.endpoint.host.is_loopback() {
                network.allow_ports.extend(std::num::NonZero::new(server.endpoint.port));
            } else {
                network.allow(server.endpoint.into());
            }
        }
    }

    fn set_own_variables(&mut self) {
        let mut path = self.search_path();
        if self.is_confined() {
            path.insert(0, layout::OWN_PROGRAMS.into());
            self.set("HOME", self.place.dirs.home.clone(), "a private home at the usual path");
            self.set("TMPDIR", "/tmp", "the run's scratch");
        } else {
            path.extend(env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned())));
            self.set("HOME", self.place.dirs.home.clone(), "your real home");
            self.set("TMPDIR", self.scratch.tmp(), "the run's scratch");
        }
        self.set("PATH", env::join_paths(path).unwrap_or_default(), "your own, with anteroom added");
        self.set("PWD", self.place.cwd.clone(), "the current folder");
        self.set("ANTEROOM_RUN", self.id.to_string(), "the run's id");
        let user = self.user_name();
        self.set("USER", &user, "your user name");
        self.set("LOGNAME", &user, "your user name");
    }

    pub(super) fn user_name(&self) -> String {
        let renamed = self.is_confined() && Identity::current().is_root();
        let plain = |name: &&str| !renamed && !name.is_empty() && !name.contains([':', '\n']);
        let known =
            ["USER", "LOGNAME"].iter().find_map(|name| self.inherited.get(*name)?.to_str().filter(plain));
        known.unwrap_or("agent").to_owned()
    }
}

/// Refuses a workspace that would hand over what the sandbox exists to withhold.
pub fn check_workspace(place: &Place) -> Result<()> {
    let (workspace, shown) = (&place.workspace, Escaped::path(&place.workspace));
    let remedy = "change to a project's folder, and run it there";
    let home = canonical_so_far(&place.dirs.home);
    ensure!(workspace != Path::new("/"), "the workspace would be /, the whole machine; {remedy}");
    ensure!(
        *workspace != home,
        "the workspace would be your home folder, {shown}, with all its secrets; {remedy}"
    );
    ensure!(
        !home.starts_with(workspace),
        "the workspace would be {shown}, which holds your home folder; {remedy}"
    );
    ensure!(
        !layout::is_reserved(workspace),
        "the workspace would be {shown}, a folder of the system's; {remedy}"
    );
    for (own, variable) in [(&place.dirs.state, "XDG_STATE_HOME"), (&place.dirs.config, "XDG_CONFIG_HOME")] {
        let own = canonical_so_far(own);
        if own.starts_with(workspace) || workspace.starts_with(&own) {
            let own = Escaped::path(&own);
            bail!(
                "the workspace, {shown}, overlaps anteroom's own {own}; set {variable} to a folder outside it"
            );
        }
    }
    Ok(())
}

/// Beside the run's record, unless a repository, such as one of dotfiles, would then contain it.
fn scratch_folder(place: &Place, id: &RunId) -> Result<PathBuf> {
    let elsewhere = Path::new("/var/tmp").join(format!("anteroom-{id}"));
    let candidates = [place.dirs.run(id).join("scratch"), elsewhere].map(|folder| canonical_so_far(&folder));
    match candidates.into_iter().find(|folder| repository_root(folder).is_none()) {
        Some(folder) => Ok(folder),
        None => bail!(
            "every place for the run's scratch is within a repository; set XDG_STATE_HOME to one that is not"
        ),
    }
}
