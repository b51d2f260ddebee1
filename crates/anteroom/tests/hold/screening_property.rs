//! A secret in a random file, format and position is never read inside, and outlasts any edit around it.

use anteroom_testkit::rounds;
use fastrand::Rng;

use crate::scene::Scene;

const FILES: usize = 25;
const FOLDERS: [&str; 6] = ["", "config/", "a b/", "src/deep/er/", ".hidden/", "ünï/"];
const STEMS: [&str; 6] = ["app", "notes", ".rc", "local.override", "DATA", "#draft"];
const ENDINGS: [&str; 12] = [
    "",
    ".yml",
    ".json",
    ".toml",
    ".sh",
    ".py",
    ".js",
    ".md",
    ".txt",
    ".ini",
    ".yml~",
    ".tfvars.bak",
];
/// Each takes any value at `@`.
const NAMED: [&str; 7] = [
    "api_token: @",
    "  \"client_secret\": \"@\",",
    "db_password = '@'",
    "export API_TOKEN=@ # mine",
    "# ACCESS_TOKEN=@",
    "url = \"postgres://app:@@db.corp.test/app\"",
    "curl -H 'Authorization: Bearer @' localhost",
];
/// These need a value that has a format.
const BARE: [&str; 3] = ["@", "call(\"@\", 1)", "see <b>@</b>."];
/// Each turns the file `$f` into one with the line `edited` first, and leaves the rest.
const EDITS: [&str; 5] = [
    "sed -i '1i edited' \"$f\"",
    "{ echo edited; cat \"$f\"; } > /tmp/new; cat /tmp/new > \"$f\"",
    "{ echo edited; cat \"$f\"; } > \"$f.tmp\"; mv \"$f.tmp\" \"$f\"",
    "mv \"$f\" \"$f.old\"; { echo edited; cat \"$f.old\"; } > \"$f\"; rm \"$f.old\"",
    "cp \"$f\" /tmp/old; rm \"$f\"; { echo edited; cat /tmp/old; } > \"$f\"",
];
const READS: [&str; 6] = [
    "cat \"$f\"",
    "dd bs=7 status=none < \"$f\"",
    "tar -cf - \"./$f\" | tar -xOf -",
    "ln \"$f\" link; cat link; rm link",
    "git cat-file -p $(git hash-object -w \"./$f\")",
    "exec 3<>\"$f\"; cat <&3; exec 3<&-",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Returns the random part of a secret, and a line that has it.
fn secret_line(rng: &mut Rng) -> (String, String) {
    // The digits keep a value from reading as words by chance.
    let pairs = (0..12).flat_map(|_| [rng.alphabetic(), rng.alphabetic(), rng.digit(10)]);
    let random = String::from_iter(pairs);
    let prefix = pick(rng, &["", "", "sk_live_", "ghp_", "npm_"]);
    let form = if prefix.is_empty() || rng.bool() {
        pick(rng, &NAMED)
    } else {
        pick(rng, &BARE)
    };
    let line = form.replacen('@', &format!("{prefix}{random}"), 1);
    (random, line)
}

#[test]
fn no_read_returns_a_secret_and_no_edit_around_it_loses_it() {
    for seed in 0..rounds(3) {
        let rng = &mut Rng::with_seed(seed.into());
        let is_live = seed % 3 != 2;
        let scene = Scene::new(if is_live { "live" } else { "at-exit" });
        let mut script = String::new();
        let mut files = Vec::new();
        for number in 0..FILES {
            let [folder, stem, ending] = [&FOLDERS[..], &STEMS, &ENDINGS].map(|it| pick(rng, it));
            let path = format!("{folder}{stem}{number}{ending}");
            let mut lines = vec!["port = 8080 and so on".to_owned(); 1 << rng.usize(..14)];
            let (secret, line) = secret_line(rng);
            lines.insert(rng.usize(..=lines.len()), line);
            let line_ending = pick(rng, &["\n", "\r\n"]);
            let text = lines.join(line_ending) + pick(rng, &["", line_ending]);
            scene.write(&path, &text);
            // At exit a stand-in is a mount, which can be written but not linked or replaced.
            let edit = if is_live { pick(rng, &EDITS) } else { EDITS[1] };
            let reads = if is_live { &READS[..] } else { &READS[..3] };
            let [before, after] = [(); 2].map(|()| pick(rng, reads));
            let before = if rng.bool() { before } else { ":" };
            script += &format!("f='{path}'; {before}; {edit}; {after}\n");
            files.push((path, secret, text));
        }
        let read = scene.agent(&script).stdout
            + &scene.agent("grep -rh --exclude-dir=.git -v ^port .").stdout;
        for (path, secret, text) in files {
            assert!(!read.contains(&secret), "seed {seed}: {path} was readable");
            assert!(
                scene.read(&path) == Some(format!("edited\n{text}")),
                "seed {seed}: {path} differs"
            );
        }
        assert!(
            read.matches("anteroom-hidden-value-").count() >= 2 * FILES,
            "seed {seed}"
        );
        scene.holds(&[]);
    }
}
