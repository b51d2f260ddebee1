//! Carrying out the list of mounts.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use anteroom_base::Escaped;
use anteroom_base::files::by_descriptor;
use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{self, MountAttrFlags, MountPropagationFlags};

use super::kernel_folders;
use super::root::{Missing, PLAIN, READ_ONLY, Root, clone_tree, kind_of, new_file_system};
use crate::channel::Channel;
use crate::error::During;
use crate::protocol::Event;
use crate::{Error, Identity, Mount, Source};

/// The new root, and what is mounted in it so far.
pub(super) struct Furnishing {
    root: Root,
    placed: Vec<Mount>,
    /// The targets of the sealed mounts that are plain ones.
    unsealed: Vec<PathBuf>,
}

impl Furnishing {
    /// With what every sandbox has, which need not wait for the plan.
    pub(super) fn begin(person: Identity) -> Result<Self, Error> {
        let root = Root::new().during("make the sandbox's root")?;
        kernel_folders::mount(&root, person)?;
        Ok(Self { root, placed: Vec::new(), unsealed: Vec::new() })
    }

    /// Mounts what lies in no folder that the run can write, since the supervisor still prepares those.
    pub(super) fn ahead(&mut self, mounts: &[Mount]) -> Result<(), Error> {
        let is_writable =
            |mount: &&Mount| matches!(mount.source, Source::Own(_) | Source::Writable(_) | Source::View);
        let writable: Vec<_> = mounts.iter().filter(is_writable).collect();
        let is_ready = |mount: &Mount| !writable.iter().any(|outer| mount.target.starts_with(&outer.target));
        self.place(mounts, is_ready, BTreeMap::new())
    }

    /// Mounts the rest and enters the root. Returns the indices of the sealed mounts that are plain ones.
    pub(super) fn finish(
        mut self,
        mounts: &[Mount],
        person: Identity,
        supervisor: &Channel,
    ) -> Result<Vec<usize>, Error> {
        self.place(mounts, |_| true, hand_over_views(mounts, person, supervisor)?)?;
        self.root.enter().during("enter the sandbox's root")?;
        Ok((0..mounts.len()).filter(|&index| self.unsealed.contains(&mounts[index].target)).collect())
    }

    fn place(
        &mut self,
        mounts: &[Mount],
        is_ready: impl Fn(&Mount) -> bool,
        mut views: BTreeMap<usize, OwnedFd>,
    ) -> Result<(), Error> {
        stop_following_the_host().during("make the sandbox's root")?;
        let Self { root, placed, unsealed } = self;
        let is_due = |mount| !placed.contains(mount) && is_ready(mount);
        let mut order: Vec<usize> = (0..mounts.len()).filter(|&index| is_due(&mounts[index])).collect();
        order.sort_by_key(|&index| &mounts[index].target);
        for index in order {
            let Mount { target, source } = &mounts[index];
            let around = placed.iter().rev().find(|outer| target.starts_with(&outer.target));
            let missing = match around.map(|outer| &outer.source) {
                None | Some(Source::Own(_)) => Missing::Make,
                Some(_) => Missing::Refuse,
            };
            let attach = |tree: io::Result<OwnedFd>| {
                let tree = tree?;
                root.attach(&tree, kind_of(&tree)?, target, missing)
            };
            match source {
                Source::Own(host) | Source::Writable(host) => attach(host_tree(host, PLAIN)),
                Source::ReadOnly(host) => attach(host_tree(host, READ_ONLY)),
                Source::Sealed(host) => attach(overlay(host, root.empty_folder()).or_else(|_| {
                    unsealed.push(target.clone());
                    host_tree(host, READ_ONLY)
                })),
                Source::Text(text) => attach(root.text_file(text)),
                Source::EmptyFolder => attach(clone_tree(root.empty_folder(), Path::new(""), READ_ONLY)),
                // Inside a folder of the host's, the host's own link is there already.
                Source::Link(_) if missing == Missing::Refuse => Ok(()),
                Source::Link(text) => root.link(target, text),
                Source::View => {
                    let tree = views.remove(&index).ok_or(Error::Vanished)?;
                    root.attach(&tree, FileType::Directory, target, missing)
                }
            }
            .during(format!("mount {} in the sandbox", Escaped::path(target)))?;
            placed.push(mounts[index].clone());
        }
        Ok(())
    }
}

/// Makes each view, by its index. They come first, so that their servers start during the other mounts.
fn hand_over_views(
    mounts: &[Mount],
    person: Identity,
    supervisor: &Channel,
) -> Result<BTreeMap<usize, OwnedFd>, Error> {
    let views = mounts.iter().enumerate().filter(|(_, mount)| matches!(mount.source, Source::View));
    let hand_over = |(index, _)| {
        let (tree, device) =
            view(person.inside()).map_err(|cause| Error::Fuse { cause: cause.to_string() })?;
        // Init must not keep the device: a view whose server has died would then hang.
        supervisor.send_with(&Event::View(index), Some(device.as_fd())).map_err(|_| Error::Vanished)?;
        Ok((index, tree))
    };
    views.map(hand_over).collect()
}

/// Until the plan is made, what the host mounts on demand must still arrive. Nothing flows the other
/// way, since the mounts belong to a new user namespace.
fn stop_following_the_host() -> io::Result<()> {
    Ok(mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?)
}

/// Sources were resolved when the run was planned; a link that has appeared since is refused.
fn open_source(host: &Path) -> io::Result<OwnedFd> {
    Ok(fs::openat2(CWD, host, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn host_tree(host: &Path, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    clone_tree(open_source(host)?.as_fd(), Path::new(""), attributes)
}

/// An overlay with no upper layer needs two lower ones. It fails on a folder that has mounts below it.
fn overlay(host: &Path, empty: BorrowedFd) -> io::Result<OwnedFd> {
    let host = open_source(host)?;
    let layers = format!("{}:{}", by_descriptor(&host).display(), by_descriptor(empty).display());
    new_file_system("overlay", &[("lowerdir", &layers), ("xino", "off")], READ_ONLY)
}

/// The kernel takes a FUSE device only from the user namespace that mounts it.
fn view(owner: Identity) -> io::Result<(OwnedFd, File)> {
    let device = File::options().read(true).write(true).open("/dev/fuse")?;
    let (number, uid, gid) = (device.as_raw_fd().to_string(), owner.uid.to_string(), owner.gid.to_string());
    let options = [
        ("source", "anteroom"),
        ("fd", number.as_str()),
        ("rootmode", "40000"),
        ("user_id", &uid),
        ("group_id", &gid),
        ("default_permissions", ""),
        ("allow_other", ""),
    ];
    Ok((new_file_system("fuse", &options, PLAIN)?, device))
}
