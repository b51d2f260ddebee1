//! Git's object files. They are read as files, not through a repository, so an object that no
//! branch reaches is searched like any other.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use flate2::Decompress;
use gix::objs::Kind;
use gix::odb::pack::{Bundle, cache};

use super::pump::Pump;
use crate::limits::LARGEST_OBJECT;
use crate::search::{Hits, Input, Member, Search};
use crate::{Cause, Layer};

pub fn is_pack(head: &[u8]) -> bool {
    matches!(head, [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, ..])
}

/// Returns true for the start of a pack after a list of branches, as `git bundle` writes it.
pub fn is_bundle(head: &[u8]) -> bool {
    head.starts_with(b"# v2 git bundle\n") || head.starts_with(b"# v3 git bundle\n")
}

pub fn is_loose_object(input: &mut Input<'_>) -> bool {
    let mut start = [0; 32];
    input.offset == 0
        && Pump::new(input.peek(512), Decompress::new(true))
            .read(&mut start)
            .is_ok()
        && gix::objs::decode::loose_header(&start).is_ok()
}

impl Search<'_> {
    /// Searches each object with its deltas applied. Returns whether that covered the pack; if not,
    /// its zlib streams are still worth searching one by one.
    pub(super) fn pack_file(&mut self, path: &Path, hits: &mut Hits) -> bool {
        let index = path.with_extension("idx");
        let bundle = index
            .is_file()
            .then(|| Bundle::at(&index, gix::hash::Kind::Sha1).ok())
            .flatten();
        let Some(mut bundle) = bundle.filter(|bundle| bundle.pack.path() == path) else {
            self.gap(
                Cause::Damaged,
                "is a git pack without a usable index, so its deltas were not applied",
            );
            return false;
        };
        bundle.pack = bundle.pack.with_alloc_limit_bytes(Some(LARGEST_OBJECT));
        // In the order of the file, a delta closely follows its base.
        let mut order: Vec<u32> = (0..bundle.index.num_objects()).collect();
        order.sort_by_cached_key(|&object| bundle.index.pack_offset_at_index(object));
        let mut space = Vec::new();
        let mut inflate = gix::zlib::Inflate::default();
        let mut bases = Bases::default();
        let mut is_whole = order.len() == bundle.pack.num_objects() as usize;
        for object in order {
            let name = bundle.index.oid_at_index(object).to_string();
            let Ok((object, location)) =
                bundle.get_object_by_index(object, &mut space, &mut inflate, &mut bases)
            else {
                self.gap(
                    Cause::Limit,
                    format!("the git object {name} is damaged, or over the 64 MiB limit"),
                );
                is_whole = false;
                continue;
            };
            let member = Member::named(Layer::GitPack, name.as_bytes(), location.pack_offset);
            if let Err(error) = self.member(member, &mut &*object.data, hits) {
                self.failed("the git pack", &error);
                break;
            }
        }
        is_whole
    }
}

/// Objects that deltas were recently applied to. gix's cache weighs only their bytes, so millions of
/// tiny ones would outgrow its limit.
#[derive(Default)]
struct Bases {
    by_offset: HashMap<u64, (Vec<u8>, Kind, usize)>,
    size: usize,
}

impl cache::DecodeEntry for Bases {
    fn put(&mut self, _pack: u32, offset: u64, data: &[u8], kind: Kind, compressed_size: usize) {
        const CAPACITY: usize = 16 * 1024 * 1024;
        if self.size + data.len() > CAPACITY {
            *self = Self::default();
        }
        if data.len() < CAPACITY {
            self.size += data.len() + 64;
            self.by_offset
                .insert(offset, (data.to_vec(), kind, compressed_size));
        }
    }

    fn get(&mut self, _pack: u32, offset: u64, out: &mut Vec<u8>) -> Option<(Kind, usize)> {
        let (data, kind, compressed_size) = self.by_offset.get(&offset)?;
        out.clone_from(data);
        Some((*kind, *compressed_size))
    }
}
