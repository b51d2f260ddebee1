//! The classifier's decisions. Secrets are made at run time, so no file holds what looks like one.

mod hiding;
