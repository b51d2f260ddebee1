// Stripe's and OpenAI's APIs on port 443, as far as one call to each needs. Each takes only its own key.
const { appendFileSync, readFileSync } = require("node:fs");

const { ROOT, STRIPE, OPENAI } = process.env;
const keys = { "api.stripe.com": STRIPE, "api.openai.com": OPENAI };
const pem = readFileSync(`${ROOT}server.pem`);
require("node:https")
  .createServer({ key: pem, cert: pem }, ({ headers, url }, reply) => {
    appendFileSync(`${ROOT}keyed.log`, `${headers.host} ${url} ${headers.authorization}\n`);
    const known = headers.authorization === `Bearer ${keys[headers.host]}`;
    const answer = { object: "list", data: [{ id: `from ${headers.host}`, sent: headers.authorization }] };
    reply.writeHead(known ? 200 : 401, { "content-type": "application/json" });
    reply.end(JSON.stringify(known ? answer : { error: { message: "no such key" } }));
  })
  .listen(443, "127.0.0.1");
