//! Processes, from libproc and `sysctl`.

use std::ffi::{CStr, OsStr, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{io, ptr};

use super::Status;

/// The pid of every process.
pub fn all() -> io::Result<Vec<u32>> {
    // No more can exist than there are pids, which end at 99,999.
    let mut pids = vec![0u32; 100_000];
    // SAFETY: the call writes at most the given number of bytes, and returns a count of pids.
    let count = unsafe {
        libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int)
    };
    pids.truncate(positive(count)?);
    Ok(pids)
}

pub(super) fn status(pid: u32) -> io::Result<Status> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>();
    // SAFETY: the call writes at most `size` bytes, and any bytes are a valid `proc_bsdinfo`.
    let info = unsafe {
        let buffer = info.as_mut_ptr().cast();
        positive(libc::proc_pidinfo(
            pid.cast_signed(),
            libc::PROC_PIDTBSDINFO,
            0,
            buffer,
            size as c_int,
        ))?;
        info.assume_init()
    };
    if info.pbi_status == libc::SZOMB {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(Status {
        parent: info.pbi_ppid,
        start_time: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
    })
}

pub(super) fn boot() -> io::Result<String> {
    let mut uuid = [0u8; 64];
    let name = c"kern.bootsessionuuid";
    let mut size = uuid.len();
    // SAFETY: the call writes at most `size` bytes, and sets nothing, since the new value is null.
    succeeded(unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            uuid.as_mut_ptr().cast(),
            &raw mut size,
            ptr::null_mut(),
            0,
        )
    })?;
    Ok(CStr::from_bytes_until_nul(&uuid)
        .map_err(io::Error::other)?
        .to_string_lossy()
        .into_owned())
}

pub(super) fn executable(pid: u32) -> io::Result<PathBuf> {
    let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the call writes at most the given number of bytes, and returns the path's length.
    let length = unsafe {
        libc::proc_pidpath(
            pid.cast_signed(),
            path.as_mut_ptr().cast(),
            path.len() as u32,
        )
    };
    Ok(OsStr::from_bytes(&path[..positive(length)?]).into())
}

pub(super) fn refuse_tracing() -> io::Result<()> {
    // SAFETY: this request reads none of its other arguments.
    succeeded(unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, ptr::null_mut(), 0) })
}

/// libproc reports a failure as zero or less.
fn positive(returned: c_int) -> io::Result<usize> {
    usize::try_from(returned)
        .ok()
        .filter(|&number| number > 0)
        .ok_or_else(io::Error::last_os_error)
}

fn succeeded(returned: c_int) -> io::Result<()> {
    if returned == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
