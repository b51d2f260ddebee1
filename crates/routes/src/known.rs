//! Routes that clients have been seen to take over plain HTTP, case by case.
//!
//! `anteroom proxy probe` measures the same cases, and the tests hold it to this table.

use serde::Serialize;

/// Which client versions went which way in one case. Those that ignore the variables are left out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Split {
    pub direct: Vec<String>,
    pub proxy: Vec<String>,
}

impl Split {
    pub(crate) fn of(case: &str) -> Self {
        let obeying: Vec<_> = rows()
            .filter(|row| row[2] == "http_proxy only" && row[3] == "proxy")
            .collect();
        let mut split = Self::default();
        for row @ [client, version, _, route] in rows().filter(|row| row[2] == case) {
            if obeying.iter().any(|obeys| obeys[..2] == row[..2]) {
                let side = if route == "direct" {
                    &mut split.direct
                } else {
                    &mut split.proxy
                };
                side.push(format!("{client} {version}"));
            }
        }
        split
    }
}

/// Returns the client, version, case and route of each known measurement.
fn rows() -> impl Iterator<Item = [&'static str; 4]> {
    let lines = include_str!("../data/known-routes.tsv").lines().skip(1);
    lines.map(|line| {
        Vec::from_iter(line.split('\t'))
            .try_into()
            .expect("each row has four columns")
    })
}
