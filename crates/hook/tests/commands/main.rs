//! Command policy, judged in a throwaway project. Nothing that is judged is run, unless a test says so.

mod everyday;
mod limits;
mod properties;
mod tables;

use anteroom_base::Dirs;
use anteroom_hook::{Ruling, Site, command};
use anteroom_surfaces::Decision;
use anteroom_testkit::World;

struct Project {
    world: World,
    site: Site,
}

impl Project {
    /// An empty repository, after `script` has run in it.
    fn made_by(script: &str) -> Self {
        let world = World::new("anteroom");
        world.sh(script);
        Self::around(world)
    }

    fn around(world: World) -> Self {
        let (home, config, state) = (
            world.home.clone(),
            world.home.join(".config/anteroom"),
            world.state(),
        );
        let site = Site::new(
            Dirs {
                home,
                config,
                state,
            },
            world.workspace.clone(),
            Default::default(),
        );
        Self { world, site }
    }

    fn furnished() -> Self {
        Self::made_by(include_str!("furnish.sh"))
    }

    fn judge(&self, text: &str) -> Ruling {
        command::judge(&self.site, &self.world.workspace, text)
    }

    /// `allow`, or the decision with the kind of its first concern, as `deny surface`.
    fn verdict(&self, text: &str) -> String {
        let ruling = self.judge(text);
        match ruling.decision() {
            Decision::Allow => "allow".to_owned(),
            decision => format!("{decision} {}", ruling.concerns()[0].kind),
        }
    }
}
