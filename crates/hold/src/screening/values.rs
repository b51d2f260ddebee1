//! The values that are hidden in a workspace, for those who screen files elsewhere.

use std::path::Path;

use anteroom_base::{Dirs, FileError, lock};
use anteroom_policy::config::HoldSection;
use anteroom_secrets::KnownValues;

use super::Screener;
use crate::Hold;

impl Screener {
    /// Walks a workspace, and returns the values that a run there would hide. It changes nothing.
    pub fn values_of(
        dirs: &Dirs,
        workspace: &Path,
        section: &HoldSection,
    ) -> Result<KnownValues, FileError> {
        let store = Hold::store_path(dirs, workspace);
        let screener = Self::new(workspace, section, [0; 32], Some(&store))?;
        screener.survey();
        Ok(KnownValues::clone(&lock(&screener.known)))
    }
}
