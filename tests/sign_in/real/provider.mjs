// oidc-provider on loopback. A POST to /control changes its people, its signing keys, its issuer and whether it answers.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";
import { createMemoryAdapter } from "oidc-provider/lib/adapters/memory_adapter.js";

const { PORT, SECRET, REDIRECT_URI } = process.env;
const state = { people: {}, keys: ["first"], issuer: `http://localhost:${PORT}`, refresh: true, down: false };
const keys = {};
const cookieKey = randomUUID();
const adapter = createMemoryAdapter(); // So that grants outlast a change of keys.

function key(kid) {
  keys[kid] ??= generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  return { ...keys[kid], kid };
}

/** `urn:test:AUDIENCE:SECONDS:ALGORITHM` asks for an access token that is a JWT. */
function resourceServer(_, resource) {
  const [, , audience, seconds, alg] = resource.split(":");
  const sign = alg === "HS256" ? { alg, key: Buffer.from(SECRET) } : { alg };
  return { scope: "openid", audience, accessTokenTTL: Number(seconds), accessTokenFormat: "jwt", jwt: { sign } };
}

function build() {
  const claims = (id) => ({ sub: id, email: `${id}@example.com`, email_verified: true, groups: state.people[id] });
  const provider = new Provider(state.issuer, {
    adapter,
    clients: [
      {
        client_id: "roundel",
        client_secret: SECRET,
        redirect_uris: [REDIRECT_URI],
        grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
      },
    ],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    cookies: { keys: [cookieKey] },
    jwks: { keys: state.keys.map(key) },
    pkce: { required: () => true },
    features: { deviceFlow: { enabled: true }, resourceIndicators: { getResourceServerInfo: resourceServer } },
    findAccount: (_, id) => (state.people[id] ? { accountId: id, claims: () => claims(id) } : undefined),
    extraTokenClaims: (_, token) => claims(token.accountId),
    issueRefreshToken: () => state.refresh,
    rotateRefreshToken: true,
  });
  provider.use(async (context, next) => {
    await next(); // Its pages would fetch a font from another host.
    if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
  });
  return provider.callback();
}

let answer = build();
createServer(async (request, response) => {
  if (request.url !== "/control") return state.down ? request.socket.destroy() : answer(request, response);
  const change = await json(request);
  Object.assign(state, change, { people: { ...state.people, ...change.people } });
  if (change.keys || change.issuer) answer = build();
  response.end();
}).listen(PORT, "127.0.0.1", () => console.log("listening"));
