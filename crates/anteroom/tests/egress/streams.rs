//! What a buffering or HTTP/1-only proxy would break.

use anteroom_testkit::{Finish, Finished, tool};

use crate::lab::{Lab, in_lab};

fn node(lab: &Lab, program: &str) -> Finished {
    lab.node();
    let modules = tool("ws/node_modules").display().to_string();
    let flags =
        format!("--secret TOKEN@api.test:9443 --allow-host api.test:9080 --allow-read {modules}");
    lab.run_program(
        &flags,
        &[
            "env",
            &format!("NODE_PATH={modules}"),
            "node",
            "-e",
            program,
        ],
    )
    .finish()
    .ok()
}

#[test]
fn an_event_arrives_while_its_stream_is_open_and_a_split_echo_is_scrubbed() {
    in_lab(|lab| {
        // The server goes on only once the client has seen the first event.
        let program = "(async () => {
            for (const origin of ['https://api.test:9443', 'http://api.test:9080']) {
              for await (const chunk of (await fetch(origin + '/events')).body) {
                process.stdout.write(chunk);
                if (Buffer.from(chunk).includes('first')) await fetch(origin + '/next');
              }
            }
            process.exit();
          })()";
        let ran = node(lab, program)
            .never_says(&lab.token)
            .never_says(&lab.token[..16]);
        assert_eq!(ran.stdout.matches("data: ").count(), 4);
    });
}

#[test]
fn http2_streams_both_ways_and_keeps_its_trailers() {
    in_lab(|lab| {
        let program = "
            const call = require('http2').connect('https://api.test:9443').request({ ':method': 'POST', te: 'trailers' });
            call.write('one');
            call.once('data', () => call.end('two')).on('data', (chunk) => process.stdout.write(chunk));
            call.on('trailers', (trailers) => console.log(' status', trailers['grpc-status'], trailers.seen));
            call.on('close', process.exit)";
        node(lab, program)
            .says("onetwo status 0")
            .never_says(&lab.token);
    });
}

#[test]
fn a_websocket_is_authenticated_and_scrubbed_over_tls_and_passes_in_the_clear() {
    in_lab(|lab| {
        let program = "
            const { once } = require('events');
            (async () => {
              for (const url of ['wss://api.test:9443', 'ws://api.test:9080']) {
                const socket = new (require('ws'))(url);
                await once(socket, 'open');
                socket.send('hello');
                console.log(`${await once(socket, 'message').then(([text]) => text)}`);
              }
              process.exit();
            })()";
        node(lab, program)
            .says("hello friend")
            .says("hello stranger")
            .never_says(&lab.token);
    });
}
