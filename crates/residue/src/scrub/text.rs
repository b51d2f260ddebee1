//! Replacing a text file by a masked copy.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

use super::{Change, Refusal, draft, mask};
use crate::Scanner;
use crate::search::Search;

/// Replaces a file by a masked copy. The new file never holds a masked value, and takes the old one's
/// place in one step.
pub fn rewrite(
    scanner: &Scanner,
    change: &Change,
    mut old: &File,
    metadata: &Metadata,
) -> Result<(), Refusal> {
    let hits = mask::targets(
        &mut Search::new(&scanner.matcher),
        change,
        &mut old,
        metadata.len(),
    )?;
    if hits.is_empty() {
        return Ok(());
    }
    let folder = change.path.parent().unwrap_or(Path::new("."));
    let new = draft(&change.path)?;
    let mut out = BufWriter::with_capacity(64 * 1024, new.as_file());
    let mut done = 0;
    old.rewind()?;
    // Given the file's own type, `io::copy` would ask the kernel for each short stretch between two copies.
    let rest: &mut dyn Read = &mut BufReader::new(old);
    for hit in &hits {
        let start = hit.span.start.max(done);
        if start >= hit.span.end {
            continue;
        }
        io::copy(&mut rest.take(start - done), &mut out)?;
        let (mut copy, mut before) = (vec![0; (hit.span.end - start) as usize], [0]);
        rest.read_exact(&mut copy)?;
        old.read_exact_at(&mut before, start.saturating_sub(1))?;
        mask::cover(&mut copy, (start > 0).then_some(before[0]), hit);
        out.write_all(&copy)?;
        done = hit.span.end;
    }
    io::copy(rest, &mut out)?;
    out.flush()?;
    drop(out);
    copy_attributes(old, metadata, new.as_file())?;
    new.as_file().sync_all()?;

    // An agent opens its transcript for each line that it appends, so it may not have looked in use.
    let version = |file: &Metadata| (file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    if version(&change.path.symlink_metadata()?) != version(metadata) {
        return Err(Refusal::Changed);
    }
    new.persist(&change.path).map_err(|failed| failed.error)?;
    Ok(File::open(folder)?.sync_all()?)
}

fn copy_attributes(old: &File, metadata: &Metadata, new: &File) -> io::Result<()> {
    fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    new.set_permissions(metadata.permissions())?;
    let (mut names, mut value) = (vec![0; 64 * 1024], vec![0; 64 * 1024]);
    let length = flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let length = fgetxattr(old, name, &mut value[..])?;
        fsetxattr(new, name, &value[..length], XattrFlags::empty())?;
    }
    // Agents order their sessions by this time, and backups notice a change only by it.
    new.set_modified(metadata.modified()? + Duration::from_secs(1))
}
