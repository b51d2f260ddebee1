//! Which files other processes have open. Only the processes that this user may inspect are seen.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

/// By device and inode, so a file is recognised under any name and in any mount namespace. Without a
/// device, an inode counts on every disk, which can only spare a file.
pub struct OpenFiles(HashMap<(Option<u64>, u64), u32>);

impl OpenFiles {
    #[cfg(target_os = "linux")]
    pub fn now() -> io::Result<Self> {
        use std::fs;
        let mut open = HashMap::new();
        let pids = fs::read_dir("/proc")?
            .flatten()
            .filter_map(|it| it.file_name().to_str()?.parse().ok());
        for pid in pids.filter(|pid| *pid != std::process::id()) {
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))
                .into_iter()
                .flatten()
                .flatten();
            let files = descriptors.filter_map(|descriptor| fs::metadata(descriptor.path()).ok());
            open.extend(files.map(|file| ((Some(file.dev()), file.ino()), pid)));
        }
        Ok(Self(open))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn now() -> io::Result<Self> {
        Self::by_lsof("/usr/sbin/lsof", &format!("^{}", std::process::id()))
    }

    /// Lists open files with `lsof`. `pids` is a list as `lsof -p` takes it.
    #[cfg(any(test, not(target_os = "linux")))]
    fn by_lsof(program: &str, pids: &str) -> io::Result<Self> {
        let listing = std::process::Command::new(program)
            .args(["-nPlw", "-Fpi", "-p", pids])
            .output()?;
        let mut open = HashMap::new();
        let mut pid = 0;
        for line in String::from_utf8_lossy(&listing.stdout).lines() {
            match line.split_at_checked(1) {
                Some(("p", number)) => pid = number.parse().map_err(io::Error::other)?,
                Some(("i", inode)) => open.extend(inode.parse().map(|inode| ((None, inode), pid))),
                _ => {}
            }
        }
        // Its status is 1 for any process that it could not look into, so that says nothing.
        if open.is_empty() {
            Err(io::Error::other("lsof listed no file"))
        } else {
            Ok(Self(open))
        }
    }

    pub fn user(&self, file: &Metadata) -> Option<u32> {
        [Some(file.dev()), None]
            .iter()
            .find_map(|&device| self.0.get(&(device, file.ino())))
            .copied()
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn lsof_names_the_process_that_has_a_file_open() {
        let [held, free] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let mut holder = Command::new("cat");
        let mut holder = holder
            .stdin(Stdio::piped())
            .stdout(held.reopen().unwrap())
            .spawn()
            .unwrap();
        let open = OpenFiles::by_lsof("lsof", &holder.id().to_string()).unwrap();
        holder.wait().unwrap();
        let users = [&held, &free].map(|file| open.user(&file.as_file().metadata().unwrap()));
        assert_eq!(users, [Some(holder.id()), None]);
        assert!(OpenFiles::by_lsof("true", "1").is_err());
    }
}
