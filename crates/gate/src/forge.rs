//! What the forge says about a request, and whose word counts.

use std::str::FromStr;

use gix::ObjectId;
use serde::Serialize;

use crate::{Branch, Error};

/// The caller vouches for these facts: they come from the CI system, never from the branch.
#[derive(Clone, Debug, Default)]
pub struct Forge {
    /// Who opened the request.
    pub author: Option<String>,
    pub approvals: Vec<Approval>,
}

/// One person's approval of one commit, written `NAME@COMMIT`.
#[derive(Clone, Debug)]
pub struct Approval {
    pub(crate) name: String,
    pub(crate) commit: ObjectId,
}

/// Why a release or an approval does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Uncounted {
    OtherContent,
    OtherCommit,
    ByAuthor,
    NotAnApprover,
}

/// The lower-case names that may not release. There are none unless the policy asks for a second person.
pub(crate) struct Authors(Vec<String>);

impl Authors {
    pub fn of(branch: &Branch, forge: &Forge) -> Result<Self, Error> {
        let gate = &branch.policy.gate;
        if !gate.other_than_author {
            return Ok(Self(Vec::new()));
        }
        // Anyone can put any address on a commit, so addresses only add to the forge's word.
        let opener = forge
            .author
            .iter()
            .find(|name| !name.trim().is_empty())
            .ok_or(Error::NoAuthor)?;
        let emails = branch.author_emails()?;
        let writers = gate.signers.iter().filter_map(|(name, signer)| {
            signer
                .emails
                .iter()
                .any(|email| emails.contains(&comparable(email)))
                .then_some(name)
        });
        Ok(Self(
            writers
                .chain([opener])
                .map(|name| comparable(name))
                .collect(),
        ))
    }

    pub fn include(&self, name: &str) -> bool {
        self.0.contains(&comparable(name))
    }
}

impl Approval {
    pub(crate) fn fault(&self, branch: &Branch, authors: &Authors) -> Option<Uncounted> {
        let lists = |names: &Vec<String>| {
            names
                .iter()
                .any(|name| comparable(name) == comparable(&self.name))
        };
        let faults = [
            (self.commit != branch.head, Uncounted::OtherCommit),
            (authors.include(&self.name), Uncounted::ByAuthor),
            (
                !branch.policy.gate.approvers.as_ref().is_none_or(lists),
                Uncounted::NotAnApprover,
            ),
        ];
        faults
            .into_iter()
            .find_map(|(applies, fault)| applies.then_some(fault))
    }
}

impl FromStr for Approval {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .trim()
            .rsplit_once('@')
            .filter(|(name, _)| !name.is_empty());
        let parse = |(name, commit): (&str, &str)| {
            Some(Self {
                name: name.into(),
                commit: commit.parse().ok()?,
            })
        };
        parts
            .and_then(parse)
            .ok_or("an approval is NAME@COMMIT, with the commit's whole id")
    }
}

impl Uncounted {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::OtherContent => "stale: it is for other content",
            Self::OtherCommit => "stale: it is for another commit",
            Self::ByAuthor => "by an author, and the policy asks for someone else",
            Self::NotAnApprover => "by someone whom gate.approvers does not list",
        }
    }
}

fn comparable(name: &str) -> String {
    name.trim().trim_start_matches('@').to_lowercase()
}
