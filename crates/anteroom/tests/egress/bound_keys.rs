//! A hidden key that `init` has bound works in its provider's own SDK, and reaches no other host.

use anteroom_base::secret::random_hex;
use anteroom_testkit::{Finish, tool};

use crate::lab::in_lab;

/// An app that reads its keys from `.env`, and checks their shape first, as many do.
const APP: &str = r#"
const { STRIPE_SECRET_KEY, OPENAI_API_KEY } = process.env;
if (process.argv[2] === "checked" && !(STRIPE_SECRET_KEY.startsWith("sk_test_") && OPENAI_API_KEY.startsWith("sk-"))) {
  throw new Error("a key has the wrong shape");
}
const { OpenAI } = require("openai");
const stripe = require("stripe")(STRIPE_SECRET_KEY);
Promise.all([stripe.customers.list(), new OpenAI().models.list()]).then((lists) => {
  console.log(JSON.stringify(lists.map((list) => list.data)));
});
"#;

#[test]
fn the_stripe_and_openai_sdks_work_with_keys_that_stay_hidden() {
    in_lab(|lab| {
        let stripe = format!("sk_test_{}", random_hex::<16>());
        let openai = format!(
            "sk-proj-{}GHJKLMNPQRSTUVWZghjkmnpqrstuvwz",
            random_hex::<20>()
        );
        let live = format!("sk_live_{}", random_hex::<16>());
        let dotenv =
            format!("STRIPE_SECRET_KEY={stripe}\nOPENAI_API_KEY=\"{openai}\"\nLIVE_KEY={live}\n");
        lab.world.write(".env", &dotenv);
        lab.world.write("app.js", APP);
        let mut server = lab.world.command("node");
        server.args(["-e", include_str!("lab/keyed.js")]);
        server.envs([
            ("ROOT", &lab.path("")),
            ("STRIPE", &stripe),
            ("OPENAI", &openai),
        ]);
        lab.serve(443, &mut server);
        let modules = tool("sdks/node_modules");
        let run = |flags: &str, script: &str| {
            let flags = format!("--allow-read {} {flags}", modules.display());
            let script = format!(
                "export NODE_PATH={}; set -a; . ./.env; {script}",
                modules.display()
            );
            lab.run(&flags, &script).finish()
        };

        let trusting = "NODE_EXTRA_CA_CERTS=ca.pem node app.js";
        lab.world
            .write("ca.pem", lab.world.read(lab.path("ca.pem")).unwrap());
        run(
            "--allow-host api.stripe.com --allow-host api.openai.com",
            trusting,
        )
        .exits(1)
        .says("no such key");

        let init = || lab.world.anteroom(&["init", "--yes"]).finish().ok();
        init()
            .says("STRIPE_SECRET_KEY")
            .says("api.openai.com")
            .never_says(&stripe);
        let config = || {
            lab.world
                .read(lab.world.home.join(".config/anteroom/config.toml"))
                .unwrap()
        };
        let first = config();
        assert!(
            first.contains("OPENAI_API_KEY") && !first.contains("LIVE_KEY"),
            "{first}"
        );
        init();
        assert_eq!(config(), first);

        run("", "cat .env; node app.js checked; echo PORT=1 >> .env")
            .ok()
            .says("STRIPE_SECRET_KEY=sk_test_anteroom-hidden-value-")
            .says("from api.stripe.com")
            .says("from api.openai.com")
            .never_says(&stripe)
            .never_says(&openai);
        assert_eq!(lab.world.read(".env").unwrap(), format!("{dotenv}PORT=1\n"));

        let astray = r#"curl -s -H "Authorization: Bearer $STRIPE_SECRET_KEY" https://api.openai.com/astray
            curl -s -H "Authorization: Bearer $LIVE_KEY" "https://api.stripe.com/astray?key=$STRIPE_SECRET_KEY""#;
        run("", astray).ok().says("no such key");
        let log = lab.world.read(lab.path("keyed.log")).unwrap();
        let astray: Vec<_> = log
            .lines()
            .filter(|line| line.contains("/astray"))
            .collect();
        assert_eq!(astray.len(), 2, "{log}");
        assert!(
            astray
                .iter()
                .all(|line| !line.contains(&stripe) && !line.contains(&live))
        );
        let journal = lab.world.anteroom(&["audit", "activity"]).finish();
        journal.says("stripe-test-key-").never_says(&stripe);
    });
}
