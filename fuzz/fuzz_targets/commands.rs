//! Command policy and the hook's input: no text panics, and a reason is plain text. Nothing is run.
#![no_main]

use anteroom_fuzz::scratch;
use anteroom_hook::{Agent, Call};
use anteroom_hook::{Site, command};

thread_local! {
    static SITE: Site = Site::new(scratch().clone(), scratch().home.clone(), Default::default());
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let ruling = SITE.with(|site| match Call::parse("claude".parse::<Agent>().unwrap(), text.as_bytes()) {
        Ok(call) => call.judge(site, &scratch().home),
        Err(_) => command::judge(site, &scratch().home, text),
    });
    assert!(
        !ruling
            .reason()
            .unwrap_or_default()
            .contains(char::is_control)
    );
});
