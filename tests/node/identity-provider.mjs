// A real OAuth and OpenID Connect provider on loopback. tests/identity_provider.py drives it through /test/.
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const stored = new Map();
let settings, provider, handle, events = [];

// Clients and grants outlive a change of keys, which makes a new Provider.
class Storage {
  constructor(kind) { this.kind = kind; }
  async upsert(id, value) { stored.set(`${this.kind}:${id}`, value); }
  async find(id) { return stored.get(`${this.kind}:${id}`); }
  async findByUid(uid) { return [...stored.values()].find((one) => one.kind === this.kind && one.uid === uid); }
  async consume(id) { (await this.find(id)).consumed = Math.floor(Date.now() / 1000); }
  async destroy(id) { stored.delete(`${this.kind}:${id}`); }
  async revokeByGrantId(id) { drop((one) => one.kind === this.kind && one.grantId === id); }
}

function drop(chosen) {
  for (const [key, value] of stored) if (chosen(value)) stored.delete(key);
}

function start() {
  provider = new Provider(issuer, {
    adapter: Storage,
    jwks: { keys: settings.keys },
    cookies: { keys: [issuer] },
    claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["name", "tenant"], groups: ["groups"] },
    conformIdTokenClaims: settings.thin_id_tokens,
    scopes: ["openid", "offline_access", ...settings.scopes],
    findAccount: (_, sub) => settings.users[sub] && { accountId: sub, claims: () => ({ sub, ...settings.users[sub] }) },
    extraTokenClaims: (_, token) => settings.users[token.accountId],
    rotateRefreshToken: true,
    renderError: (ctx, error) => { ctx.body = error; },
    ttl: { AccessToken: () => settings.seconds, IdToken: 600, RefreshToken: 3600, Grant: 3600, Interaction: 600, Session: 3600 },
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: settings.registration },
      revocation: { enabled: true },
      introspection: { enabled: true, allowedPolicy: () => true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: settings.scopes.join(" "), accessTokenFormat: settings.format }),
      },
    },
  });
  provider.use(async (ctx, next) => {
    if (ctx.path === "/token") await new Promise((resolve) => setTimeout(resolve, settings.token_delay * 1000));
    await next();
    events.push({ path: ctx.path, status: ctx.status, params: { ...ctx.oidc?.params }, headers: ctx.headers });
  });
  handle = provider.callback();
}

// One page both signs in and consents. It loads nothing from elsewhere.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end(`<!doctype html><title>Sign in</title><form method="post">
      <label>User <input name="user"></label><button>Sign in</button></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get("user");
  if (!settings.users[accountId]) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  for (const resource of [params.resource ?? []].flat()) grant.addResourceScope(resource, params.scope ?? "");
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const controls = {
  configure: (given) => { settings = given; start(); },
  revoke: () => drop((one) => one.kind === "Grant" || one.grantId),
  events: () => events.splice(0),
};

server.on("request", async (request, response) => {
  const [, first, second] = request.url.split("/");
  try {
    if (first === "test") response.end(JSON.stringify(controls[second](await json(request)) ?? null));
    else await (first === "interaction" ? interact : handle)(request, response);
  } catch (error) {
    response.writeHead(500).end(String(error));
  }
});
process.stdin.on("end", process.exit).resume();
console.log(`listening ${issuer}`);
