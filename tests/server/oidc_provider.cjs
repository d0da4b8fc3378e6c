// An OpenID provider on loopback. It prints its address, reads the router's from standard input, and prints "ready".
// Like Entra ID, it gives a person another `sub` in each application, and one `oid` in all of them.
const { generateKeyPairSync } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { createInterface } = require("node:readline");

const { default: Provider } = require("oidc-provider");

const roles = ["router:agent", "router:approver"];

function client(id, redirectUri) {
  return { client_id: id, client_secret: "hush +/:", redirect_uris: [redirectUri], subject_type: "pairwise" };
}

function configuration(router) {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  return {
    clients: [client("console", `${router}/console/sign-in/callback`), client("chat", `${router}/chat`)],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    pkce: { required: () => true },
    subjectTypes: ["pairwise"],
    pairwiseIdentifier: (_, account, { clientId }) => `${account}-in-${clientId}`,
    claims: { openid: ["sub", "oid", "roles"] },
    findAccount: (_, account) => ({
      accountId: account,
      claims: () => ({ sub: account, oid: `id-of-${account}`, roles }),
    }),
    extraTokenClaims: (_, token) => ({ oid: `id-of-${token.accountId}`, roles }),
    features: {
      resourceIndicators: {
        getResourceServerInfo: (_, resource) => ({ scope: "tools", audience: resource, accessTokenFormat: "jwt" }),
      },
    },
    formats: {
      customizers: {
        jwt: (_, __, jwt) => {
          jwt.header = { "pi.atm": "1" };
        },
      },
    },
  };
}

async function main() {
  // The provider's notices would mix with the two lines that the test reads.
  console.info = console.error;
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  console.log(issuer);
  const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
  const [router] = await once(input, "line");
  server.on("request", new Provider(issuer, configuration(router)).callback());
  console.log("ready");
}

main();
